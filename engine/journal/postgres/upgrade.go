package postgres

import (
	"context"
	_ "embed"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

//go:embed schema.sql
var firstSchema string

//go:embed restore.sql
var restoreSchema string

//go:embed audit.sql
var auditSchema string

//go:embed run_index.sql
var runIndexSchema string

//go:embed quota.sql
var quotaSchema string

//go:embed blob.sql
var blobSchema string

// migrations[i] upgrades format i to i+1. A released one never changes. A new
// riverVersion needs a new migration.
var migrations = []string{firstSchema, restoreSchema, blobSchema + quotaSchema + auditSchema + runIndexSchema}

const riverVersion = 8

// upgradeFormat costs one query if the format is current. Otherwise it migrates under an advisory lock.
func (s *Store) upgradeFormat(ctx context.Context) error {
	if version, err := readFormatVersion(ctx, s.pool); err != nil || version == len(migrations) {
		return err
	}
	conn, err := s.dialConnection(ctx, time.Minute)
	if err != nil {
		return err
	}
	defer closeConnection(conn)
	if _, err := conn.Exec(ctx, `set lock_timeout = 0`); err != nil {
		return err
	}
	if _, err := conn.Exec(ctx, `select pg_advisory_lock(hashtextextended($1, 0))`, "bridle upgrades "+s.schema); err != nil {
		return err
	}
	version, err := readFormatVersion(ctx, conn)
	if err != nil || version == len(migrations) {
		return err
	}
	if err := s.createSchema(ctx, conn); err != nil {
		return err
	}
	if err := s.upgradeRiver(ctx); err != nil {
		return err
	}
	return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		_, err := tx.Exec(ctx, fmt.Sprintf("create table if not exists bridle_format (version integer primary key);\n%s\ninsert into bridle_format values (%d)",
			strings.Join(migrations[version:], "\n"), len(migrations)))
		return err
	})
}

func readFormatVersion(ctx context.Context, db querier) (version int, err error) {
	err = db.QueryRow(ctx, `select max(version) from bridle_format`).Scan(&version)
	switch {
	case getSQLState(err) == codeUndefinedTable:
		return 0, nil
	case version > len(migrations):
		return 0, fmt.Errorf("it has format %d, and this Bridle knows up to %d: upgrade Bridle", version, len(migrations))
	}
	return version, err
}

// createSchema checks first, since even "if not exists" needs the CREATE privilege.
func (s *Store) createSchema(ctx context.Context, conn *pgx.Conn) error {
	var exists bool
	if err := conn.QueryRow(ctx, `select exists (select from pg_namespace where nspname = $1)`, s.schema).Scan(&exists); err != nil || exists {
		return err
	}
	_, err := conn.Exec(ctx, "create schema "+pgx.Identifier{s.schema}.Sanitize())
	return err
}

func (s *Store) upgradeRiver(ctx context.Context) error {
	migrator, err := rivermigrate.New(riverpgxv5.New(s.pool), &rivermigrate.Config{Schema: s.schema, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if all := migrator.AllVersions(); all[len(all)-1].Version != riverVersion {
		return fmt.Errorf("this build has version %d of River's schema, but the store expects %d", all[len(all)-1].Version, riverVersion)
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	return err
}
