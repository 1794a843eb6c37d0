//go:build real && unix

package e2etest

import (
	"testing"

	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/internal/realtest"
)

// BenchmarkRealWide is BenchmarkWide on PostgreSQL.
func BenchmarkRealWide(b *testing.B) { benchmarkWide(b, usePostgres) }

// BenchmarkRealInbox is BenchmarkInbox on PostgreSQL.
func BenchmarkRealInbox(b *testing.B) { benchmarkInbox(b, usePostgres) }

func usePostgres(p *project) {
	p.env = append(p.env, "BRIDLE_STORE="+realtest.StartPostgres(p).URL, "BRIDLE_KEY="+journal.NewKey())
}
