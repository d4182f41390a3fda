package status

import "keelson.io/keelson/apply/redact"

// redacted hides the credentials in URLs. A report needs that even though the loops
// redact what they record, as problems and older versions' records have not been through them.
func redacted(message string) string { return redact.New().Message(message) }

// allRedacted returns a copy, as the messages may belong to a cached record.
func allRedacted(messages []string) (result []string) {
	for _, message := range messages {
		result = append(result, redacted(message))
	}
	return result
}
