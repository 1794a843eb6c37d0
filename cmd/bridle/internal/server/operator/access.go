package operator

import (
	"cmp"
	"slices"
	"time"

	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine/audit"
)

type filteredHandlerFunc func(*httpapi.Request, audit.Filter) error

func (h handler) hasOperatorRole(r *httpapi.Request) bool {
	return h.permissions.Role != "" && !r.User.Anonymous && slices.Contains(r.User.Roles, h.permissions.Role)
}

// restrictToCaller narrows filter to what the caller may see, or fails with status 403. To check
// access to one conversation, pass the zero Filter and call MatchesConversation on the result.
func (h handler) restrictToCaller(r *httpapi.Request, filter audit.Filter) (audit.Filter, error) {
	switch {
	case r.Operator:
	case h.Identity.IsDisabled() && cmp.Or(filter.User, r.User.ID) == r.User.ID:
		filter.User = r.User.ID // every local caller is this user, and no other
	case !h.hasOperatorRole(r):
		return filter, httpapi.Forbiddenf("this route requires the role that `operators.role` names in the server's settings")
	case h.permissions.AllWorkspaces:
	case len(r.User.Workspaces) == 0:
		filter.Workspaces = []string{""}
	default:
		filter.Workspaces = r.User.Workspaces
	}
	return filter, nil
}

// withAuditFilter passes the query's filter to handle, restricted to what the caller may see.
func (h handler) withAuditFilter(handle filteredHandlerFunc) httpapi.HandlerFunc {
	return func(r *httpapi.Request) error {
		filter, parseErr := audit.ParseFilter(r.URL.Query(), time.Now())
		filter, err := h.restrictToCaller(r, filter)
		if err != nil {
			return err
		}
		if parseErr != nil {
			return httpapi.Invalidf("%v", parseErr)
		}
		return handle(r, filter)
	}
}
