package turns

const LapseTime, OperatorTime, SettleTime, StuckTime = lapseTime, operatorTime, settleTime, stuckTime

var HasMarks, IsTurnTaint = hasMarks, isTurnTaint
