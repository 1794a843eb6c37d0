package config

import (
	"errors"
	"net/mail"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/bridle/bridle/engine/trigger"
)

func parseSMTPHost(text string) (any, error) {
	if _, err := netip.ParseAddr(text); err != nil && strings.ContainsAny(text, ":/@ ") {
		return nil, errors.New("expected a host name or an IP address; `port` is a key of its own")
	}
	return text, nil
}

func parsePort(text string) (any, error) {
	if port, err := strconv.ParseUint(text, 10, 16); err == nil && port > 0 {
		return int(port), nil
	}
	return nil, errors.New("expected a port from 1 to 65535")
}

func parseSMTPTLS(text string) (any, error) {
	if mode := strings.ToLower(text); slices.Contains([]string{trigger.StartTLS, trigger.ImplicitTLS, trigger.NoTLS}, mode) {
		return mode, nil
	}
	return nil, errors.New("expected starttls, implicit or none")
}

func parseEmailAddress(text string) (any, error) {
	if _, err := mail.ParseAddress(text); err != nil {
		return nil, errors.New("expected an address, such as assistant@example.com or Assistant <assistant@example.com>")
	}
	return text, nil
}
