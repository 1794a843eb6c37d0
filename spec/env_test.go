package spec

import "testing"

func TestDisplayNameFallsBackToStandardClaims(t *testing.T) {
	for expected, user := range map[string]User{
		"Ana Duarte":      {ID: "1", Name: "Ana Duarte", Claims: map[string]any{"email": "ana@example.com"}},
		"Ben Okafor":      {ID: "2", Claims: map[string]any{"given_name": "Ben", "family_name": "Okafor", "preferred_username": "ben"}},
		"rita":            {ID: "3", Claims: map[string]any{"preferred_username": "rita", "email": "rita@example.com"}},
		"raj@example.com": {ID: "4", Claims: map[string]any{"preferred_username": 7, "email": "raj@example.com"}},
		"":                {ID: "5"},
	} {
		if actual := user.DisplayName(); actual != expected {
			t.Errorf("user %s: expected %q, actual %q", user.ID, expected, actual)
		}
	}
}
