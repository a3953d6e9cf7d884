//go:build !linux

package agent

func unmapUnused() {}
