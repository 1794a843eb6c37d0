package driver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/bridle/bridle/engine/internal/apierror"
	"github.com/bridle/bridle/engine/internal/budget"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/engine/policy"
	"github.com/bridle/bridle/engine/prompt"
	"github.com/bridle/bridle/engine/tool"
	"github.com/bridle/bridle/spec"
)

// loadBlob returns the first size bytes of a blob. One that is missing or damaged fails the run.
func (it *iteration) loadBlob(ctx context.Context, id string, size int) ([]byte, error) {
	data, err := journal.LoadBlob(ctx, it.scheduler.opts.Store, it.writer.ConversationID(), id, size)
	if errors.Is(err, journal.ErrNotFound) || errors.Is(err, journal.ErrDamaged) {
		return nil, newRunFailedError("damaged", fmt.Errorf("an attachment cannot be read: %w", journal.ErrDamaged))
	}
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return data, err
}

// loadAttachmentTexts sets the AttachmentTexts of window, and of the iteration's later ones.
func (it *iteration) loadAttachmentTexts(ctx context.Context, window *prompt.Window) error {
	sizes := window.ListRequiredTexts()
	if len(sizes) == 0 {
		return nil
	}
	it.attachmentTexts = map[string]string{}
	for id, size := range sizes {
		data, err := it.loadBlob(ctx, id, size)
		if err != nil {
			return err
		}
		it.attachmentTexts[id] = string(data)
	}
	window.AttachmentTexts = it.attachmentTexts
	return nil
}

// loadReferencedFiles returns the attachments that args refer to, if source can receive them.
func (it *iteration) loadReferencedFiles(ctx context.Context, source *spec.Source, args []byte) (tool.Files, error) {
	references := slices.Compact(journal.ListAttachmentReferences(args))
	if len(references) == 0 || !policy.CanReceiveFiles(source) {
		return nil, nil
	}
	files := tool.Files{}
	for _, reference := range references {
		var attachment *journal.Attachment
		it.writer.View(func(state *journal.State) { attachment = state.FindAttachmentByReference(reference) })
		if attachment == nil {
			return nil, tool.NewPermanentNotSentError(fmt.Errorf("%s is not a file of this conversation", reference))
		}
		data, err := it.loadBlob(ctx, attachment.Blob, attachment.Size)
		if err != nil {
			return nil, tool.MarkNotSent(err)
		}
		files[reference] = tool.File{Name: attachment.Name, MIME: attachment.MIME, Data: data}
	}
	return files, nil
}

// HasUploadTool reports whether a conversation's persona has an OpenAPI operation that takes a file.
func (s *Scheduler) HasUploadTool(ctx context.Context, opened journal.ConversationOpened, token string) bool {
	agent, persona, err := s.loadPersona(opened.Agent, opened.Persona, opened.User)
	if err != nil {
		return false
	}
	sources := slices.DeleteFunc(slices.Clone(agent.Spec.Sources), func(source *spec.Source) bool {
		return source.API == nil || !policy.CanUseSource(persona, source.Name)
	})
	listings, _ := agent.ListTools(ctx, sources, tool.Caller{User: opened.User, Token: token})
	for name, listing := range listings {
		if slices.ContainsFunc(listing.Tools, func(t tool.Tool) bool {
			return persona.Allows(name+"."+t.Name) && bytes.Contains(t.Schema, []byte(tool.AttachmentPattern))
		}) {
			return true
		}
	}
	return false
}

func (s *Scheduler) loadPersona(ref journal.AgentRef, name string, user spec.User) (*Agent, *spec.Persona, error) {
	agent, err := s.opts.LoadAgent(ref)
	if err != nil {
		return nil, nil, err
	}
	persona, err := agent.Spec.Persona(name, user)
	return agent, persona, err
}

type personaKey struct{ agent, persona string }

// CheckUploadBudget fails with apierror.ErrBudgetExhausted if input has a new file, and a shared
// budget cannot cover one model call for it in the run that started began. The file is then not stored.
func (s *Scheduler) CheckUploadBudget(started *journal.RunStarted, personaName string, input journal.Input) error {
	if !hasUpload(input) {
		return nil
	}
	agent, persona, err := s.loadPersona(started.Agent, personaName, started.User)
	if err != nil {
		return err
	}
	persona = persona.ApplyVariant(started.Agent.Variant)
	call := budget.Call{Price: persona.Model.Price}
	if fixedTokens, ok := s.fixedPromptTokens.Load(personaKey{agent.Spec.Name, persona.Name}); ok {
		call.PromptTokens = fixedTokens.(int)
	}
	for _, file := range input.Files {
		if file.IsImage() {
			call.PromptTokens += model.EstimateParts([]model.Part{{Image: &model.Image{}}})
		}
	}
	for _, account := range budget.ListAccounts([]budget.Payer{{Agent: agent.Spec.Name, Budgets: persona.Budgets}}, started.User, journal.Now()) {
		spent, err := s.opts.Store.Spent(s.ctx, account.Account)
		if err != nil {
			return err
		}
		account.Amount = call.EstimateMinimum(persona.Model.MaxOutputTokens)
		if _, err := account.Apply(spent); err != nil {
			return newUploadRejection(err)
		}
	}
	return nil
}

func hasUpload(input journal.Input) bool {
	for file := range input.IterateFiles() {
		if file.Data != nil {
			return true
		}
	}
	return false
}

func newUploadRejection(overBudget error) error {
	return apierror.Newf(apierror.ErrBudgetExhausted, "the message and its files were not stored: %v", overBudget)
}
