-- Format 3 adds the audit index, whose rows outlive their conversations.

create table audit (
    kind      text   collate "C",  -- journal.AuditKind
    created   bigint,              -- Unix microseconds
    id        text   collate "C",
    updated   bigint not null,
    owner     bytea  not null,     -- digest of the user
    status    bytea  not null,     -- digest
    write_key bytea,               -- digest of journal.AuditRecord.WriteKey, or of its InboxKey
    record    bytea  not null,     -- encrypted JSON of journal.AuditRecord
    primary key (kind, created, id)
) with (autovacuum_vacuum_scale_factor = 0.02);
create index on audit (owner, kind, created, id);
create index on audit (status, kind, created, id);
create index on audit (write_key, kind, created, id) where write_key is not null;
-- Records updated an hour or more after their creation. For all others, created bounds updated.
create index on audit (kind, updated, created) where updated - created >= 3600000000;

-- One row, until audit has the records of all existing journals: the last
-- conversation that was processed. The records are encrypted, so a node does this.
create table audit_backfill (last_id text collate "C" not null);
insert into audit_backfill select '' where exists (select from heads);

-- After the rename, an older node that is still up fails instead of committing
-- events without their audit records.
alter function append rename to append_events;

create function append(
    _id text, _after integer, _records bytea[], _owner bytea, _updated bigint,
    _unfinished boolean, _wake timestamptz, _head bytea, _charges jsonb, _audit json, _quotas jsonb
) returns boolean language plpgsql as $$
begin
    if not append_events(_id, _after, _records, _owner, _updated, _unfinished, _wake, _head, _charges) then
        return false;
    end if;
    -- A retry of a commit that was applied finds a head from another transaction, and charges nothing.
    if _quotas is not null then
        perform charge_quotas(_quotas) from heads where id = _id and xmin = pg_current_xact_id()::xid;
    end if;
    -- The head differs if this call is a retry, and a later commit has followed the original.
    insert into audit select * from json_populate_recordset(null::audit, _audit)
    where exists (select from heads where id = _id and record = _head for share)
    on conflict (kind, created, id) do update
    set updated = excluded.updated, owner = excluded.owner, status = excluded.status, write_key = excluded.write_key, record = excluded.record;
    return true;
end $$;

-- Format 2 detects a dump of format 1 that was restored in one transaction. This
-- detects one restored table by table: a commit writes a head and its last event
-- in one transaction, and in such a copy no head shares one with its event.
update seen set incarnation = gen_random_uuid()
where (select max(version) from bridle_format) = 1
  and (select bool_and(h.xmin <> e.xmin and e.xmin <> f.xmin)
       from heads h join events e on e.conversation = h.id and e.position = h.events - 1, bridle_format f);
