package audit

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/bridle/bridle/engine/journal"
)

// RecordAction stores action in the audit trail. Of subject it reads Run, Root, Agent, Persona, User, UserName and
// Workspace, so the record is selected and erased with those of that run. Run is empty if action concerns no one run.
func RecordAction(ctx context.Context, index journal.AuditIndex, subject journal.AuditRecord, action journal.OperatorAction) error {
	now := journal.Now()
	return index.InsertAudit(ctx, journal.AuditRecord{
		Kind: journal.AuditAction, ID: "action" + strings.TrimPrefix(journal.GetConversationID(subject.Run), "conv") + "_" + rand.Text(),
		Created: now, Updated: now, Action: &action, Run: subject.Run, Root: subject.Root, Agent: subject.Agent, Persona: subject.Persona,
		User: subject.User, UserName: subject.UserName, Workspace: subject.Workspace,
	})
}

// exportActions emits the actions that f selects, the oldest first.
func (f Filter) exportActions(ctx context.Context, store journal.Store, emit func(Entry) error) error {
	var records []journal.AuditRecord
	if err := f.scanRecords(ctx, store, journal.AuditAction, func(record journal.AuditRecord) { records = append(records, record) }); err != nil {
		return err
	}
	for _, record := range slices.Backward(records) {
		if err := emit(newEntry(record)); err != nil {
			return err
		}
	}
	return nil
}

func getActionConversation(record journal.AuditRecord) string {
	if record.Run == "" {
		return ""
	}
	return record.Conversation()
}
