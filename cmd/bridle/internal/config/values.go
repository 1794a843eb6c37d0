package config

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/bridle/bridle/internal/yamlfile"
)

// parsers has one parser for each key that an environment variable can set.
// The settings file uses the same ones, except for its list of origins.
var parsers = map[string]func(text string) (any, error){
	"listen": parseListen, "origins": parseOrigins, "public_url": func(text string) (any, error) { return normalizeURL(text) },
	"data": expandHome, "store": parseStoreURL, "key": parseString, "retention": parseRetention,
	"operators.role": parseString, "operators.all_workspaces": parseBool, "operators.metrics_token": parseMetricsToken,
	"log.format": parseLogFormat, "log.level": parseLogLevel, "log.details": parseBool,
	"limits.requests": parseCount, "limits.messages": parseCount, "limits.streams": parseCount,
	"smtp.host": parseSMTPHost, "smtp.port": parsePort, "smtp.tls": parseSMTPTLS, "smtp.from": parseEmailAddress,
	"smtp.username": parseString, "smtp.password": parseString,
}

func parseString(text string) (any, error) { return text, nil }

func parseListen(text string) (any, error) {
	_, port, _ := net.SplitHostPort(text)
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return nil, fmt.Errorf("expected a host and a port, such as %s", DefaultListen)
	}
	return text, nil
}

func parseStoreURL(text string) (any, error) {
	if !strings.HasPrefix(text, "postgres://") && !strings.HasPrefix(text, "postgresql://") {
		return nil, errors.New("expected a URL that starts with postgres://; `data` sets the directory of the built-in store")
	}
	return text, nil
}

func expandHome(path string) (any, error) {
	if relative, ok := strings.CutPrefix(path, "~/"); ok {
		home, err := os.UserHomeDir()
		return filepath.Join(home, relative), err
	}
	return path, nil
}

func parseRetention(text string) (any, error) {
	if retention, ok := yamlfile.ParseDuration(text); ok {
		return retention, nil
	}
	return nil, errors.New("expected a positive duration with a unit, such as 24h or 90d")
}

func parseMetricsToken(text string) (any, error) {
	const minLength = 16
	if len(text) < minLength {
		return nil, fmt.Errorf("expected at least %d characters", minLength)
	}
	return text, nil
}

func parseLogFormat(text string) (any, error) {
	if format := strings.ToLower(text); format == "json" || format == "text" {
		return format, nil
	}
	return nil, errors.New("expected json or text")
}

func parseLogLevel(text string) (any, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(text)) != nil {
		return nil, errors.New("expected debug, info, warn or error")
	}
	return level, nil
}

func parseBool(text string) (any, error) {
	if value := strings.EqualFold(text, "true"); value || strings.EqualFold(text, "false") {
		return value, nil
	}
	return nil, errors.New("expected true or false")
}

func parseCount(text string) (any, error) {
	if count, err := strconv.Atoi(text); err == nil && count >= 1 {
		return count, nil
	}
	return nil, errors.New("expected a positive integer")
}

func parseHTTPURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" {
		return nil, errors.New("expected a URL that starts with https:// or http://")
	}
	return u, nil
}

// normalizeURL formats a URL as browsers do in an Origin header.
func normalizeURL(text string) (string, error) {
	u, err := parseHTTPURL(text)
	if err != nil {
		return "", err
	}
	if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		return "", errors.New("expected a URL with no user, query or fragment")
	}
	defaultPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), defaultPort) + strings.TrimRight(u.EscapedPath(), "/"), nil
}

func parseOrigin(text string) (string, error) {
	if text == "*" {
		return text, nil
	}
	origin, err := normalizeURL(text)
	if strings.Count(origin, "/") > 2 || strings.Contains(origin, "*") {
		return "", errors.New("an origin is a scheme, a host and a port, with no path or wildcard")
	}
	return origin, err
}

// parseOrigins parses a list separated by commas or spaces. It returns nil for an empty list.
func parseOrigins(text string) (_ any, err error) {
	origins := strings.Fields(strings.ReplaceAll(text, ",", " "))
	if len(origins) == 0 {
		return nil, nil
	}
	for i := 0; i < len(origins) && err == nil; i++ {
		origins[i], err = parseOrigin(origins[i])
	}
	return origins, err
}
