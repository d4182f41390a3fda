// Package wakeup tells a goroutine to look again, without ever blocking the sender.
package wakeup

// Send puts a value in a channel that has room for one. If one is there already, it
// stands for this call too.
func Send(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
