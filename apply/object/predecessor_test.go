package object

import "testing"

func TestARefusalNamesAnObjectByItsKindOrNamespace(t *testing.T) {
	for message, want := range map[string]bool{
		`host "a" and path "/" is already defined in ingress shop/web`: true,
		`Ingress "web" has that host already.`:                         true,
		`that host is taken by Ingress web.`:                           true,
		`the label tier must be "web"`:                                 false,
		`already defined in ingress other/web`:                         false,
		`already defined in ingress shop/web-2`:                        false,
	} {
		if got := namesObject(message, "Ingress", "shop", "web"); got != want {
			t.Errorf("%s: got %t", message, got)
		}
	}
}
