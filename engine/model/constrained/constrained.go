// Package constrained implements `tool_calling` for models that call tools badly or not at all.
//
// It splits one step into small requests that share a prompt prefix: whether to call a
// tool, which one, and its arguments. The server enforces a schema for the last two, and
// the arguments are checked against the conversation. The engine sees an ordinary reply.
package constrained

import (
	"context"
	"sync/atomic"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/spec"
)

// maxSmallModelParameters bounds the class of models for which `auto` is constrained.
const maxSmallModelParameters = 2e9

type provider struct {
	native model.Provider
	model  *spec.Model
	info   atomic.Pointer[model.Info] // from the latest Describe of native
}

// Wrap returns native with the `tool_calling` of m applied.
func Wrap(native model.Provider, m *spec.Model) model.Provider {
	if m.ToolCalling == spec.NativeToolCalling || !m.SupportsConstrainedCalls() {
		return native
	}
	return &provider{native: native, model: m}
}

// isConstrained reports whether every step is constrained, and not only a retry.
func (p *provider) isConstrained(info *model.Info) bool {
	return p.model.ToolCalling == spec.ConstrainedToolCalling || info.EnforcesSchema && (info.NoTools || isSmallModel(info))
}

func isSmallModel(info *model.Info) bool {
	return 0 < info.ParameterCount && info.ParameterCount < maxSmallModelParameters && !info.CanReason
}

func (p *provider) Describe(ctx context.Context) (model.Info, error) {
	nativeInfo, err := p.native.Describe(ctx)
	if err != nil {
		return nativeInfo, err
	}
	p.info.Store(&nativeInfo)
	info := nativeInfo
	info.NoTools = info.NoTools && !p.isConstrained(&info)
	return info, nil
}

func (p *provider) Stream(ctx context.Context, req *model.Request, emit func(model.Delta)) (*model.Reply, error) {
	if p.info.Load() == nil {
		if _, err := p.Describe(ctx); err != nil {
			return nil, err
		}
	}
	info := p.info.Load()
	isConstrainedRetry := req.HasReminder && info.EnforcesSchema && len(req.Tools) > 0
	if !isConstrainedRetry && !p.isConstrained(info) {
		return p.native.Stream(ctx, req, emit)
	}
	return newStep(p, info, req, emit).generateReply(ctx)
}
