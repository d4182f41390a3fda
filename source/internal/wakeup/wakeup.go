// Package wakeup tells a goroutine that there is work, without waiting for it.
package wakeup

// Send puts a signal in a buffered channel, unless one is already waiting there.
func Send(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
