-- Format 3 also adds the run index; see journal.RunIndexStore.

create table run_segments (
    start   bigint primary key, -- Unix microseconds
    updated bigint not null,
    record  bytea  not null     -- encrypted journal.RunSegment
) with (autovacuum_vacuum_scale_factor = 0.02);
alter table run_segments alter record set storage external;

-- A key of audit for each write since the last compaction. A commit only inserts
-- here, so it never waits for a compaction.
create table run_changes (
    created bigint not null,
    id      text collate "C" not null
);

create function log_run_change() returns trigger language plpgsql as $$
begin
    insert into run_changes values (coalesce(new.created, old.created), coalesce(new.id, old.id));
    return null;
end $$;

create trigger run_written after insert or update on audit for each row when (new.kind = 'run') execute function log_run_change();
create trigger run_deleted after delete on audit for each row when (old.kind = 'run') execute function log_run_change();
