package engine_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/bridle/bridle/engine"
	"github.com/bridle/bridle/engine/enginetest"
	"github.com/bridle/bridle/engine/journal"
	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/internal/testutil"
)

// newInstructionsEchoModel answers with the first line of its system prompt.
func newInstructionsEchoModel() *enginetest.Model {
	return &enginetest.Model{Reply: func(_ context.Context, request *model.Request) (*model.Reply, error) {
		line, _, _ := strings.Cut(request.System, "\n")
		return &model.Reply{Parts: []model.Part{{Text: line}}}, nil
	}}
}

func formatVariantFile(percent string) string {
	return "model: ollama/m\ninstructions: Long.\nvariants: {short: {percent: " + percent + ", instructions: Short., model: ollama/small}}"
}

func describeVariantRun(run engine.Run) string {
	return run.Variant + " " + run.Model + " " + run.Output
}

func TestAConversationKeepsItsVariantUntilThatIsRemoved(t *testing.T) {
	h := enginetest.New(t, enginetest.Config{File: formatVariantFile("100"), Model: newInstructionsEchoModel()})
	first := h.SendMessage("hello").LastRun
	testutil.Equal(t, "the first run", describeVariantRun(first), "short ollama/small Short.")
	h.ReplaceFile(formatVariantFile("0"))
	h.Restart()
	testutil.Equal(t, "after percent changed", describeVariantRun(h.SendMessage("hello").LastRun), "short ollama/small Short.")
	testutil.Equal(t, "the version", h.LastRun.AgentVersion, first.AgentVersion)
	h.ReplaceFile("model: ollama/m\ninstructions: Long.")
	testutil.Equal(t, "after the removal", describeVariantRun(h.SendMessage("hello").LastRun), " ollama/m Long.")
	testutil.Equal(t, "the version changed", h.LastRun.AgentVersion != first.AgentVersion, true)
	testutil.Equal(t, "the first run later", describeVariantRun(testutil.Must(h.Run(t.Context(), first.ID))), "short ollama/small Short.")
}

func TestAVariantCanBeForced(t *testing.T) {
	h := enginetest.New(t, enginetest.Config{File: formatVariantFile("0"), Model: newInstructionsEchoModel()})
	startRun := func(variant string) (engine.Run, error) {
		return h.Start(t.Context(), engine.Message{Agent: journal.AgentRef{Variant: variant}, User: h.User, Input: journal.Input{Text: "hello"}})
	}
	for variant, expected := range map[string]string{"": "default ollama/m Long.", "default": "default ollama/m Long.", "short": "short ollama/small Short."} {
		testutil.Equal(t, variant, describeVariantRun(testutil.Must(h.Wait(t.Context(), testutil.Must(startRun(variant)).ID))), expected)
	}
	if _, err := startRun("shorter"); !errors.Is(err, engine.ErrInvalid) || !strings.Contains(err.Error(), "default, short") {
		t.Errorf("an unknown variant gave the error %v", err)
	}
}

func TestARunHasTheVersionOfItsLatestReply(t *testing.T) {
	h, _ := newShopHarness(t, "", newPayModel(), nil, nil)
	before := h.SendMessage("pay").LastRun.AgentVersion
	h.ReplaceFile(baseFile + "instructions: Edited.")
	after := h.Approve().LastRun.AgentVersion
	testutil.Equal(t, "the version changed", before != "" && after != before, true)
	testutil.Equal(t, "the next run's version", h.SendMessage("hello").LastRun.AgentVersion, after)
}
