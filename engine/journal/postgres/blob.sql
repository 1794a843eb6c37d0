-- Format 3 also adds blobs, such as attached files.

create table blobs (
    conversation text collate "C",
    name         bytea,          -- journal.Keyring.HashBlobID
    position     integer,
    record       bytea not null, -- encrypted element of journal.Blob.SplitChunks
    primary key (conversation, name, position)
);
alter table blobs alter record set storage external; -- ciphertext does not compress
