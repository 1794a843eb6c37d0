package connections

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/bridle/bridle/cmd/bridle/internal/apitypes"
	"github.com/bridle/bridle/cmd/bridle/internal/auth/oauth"
	"github.com/bridle/bridle/cmd/bridle/internal/server/httpapi"
	"github.com/bridle/bridle/engine"
)

var (
	errStaleLink    = apitypes.Problemf(http.StatusGone, "too_late", "This link is no longer needed, or has expired. Go back to the conversation.")
	errOtherBrowser = apitypes.Problemf(http.StatusBadRequest, "other_browser", "This sign-in began in another browser, or has expired. Open the link from the conversation again.")
)

func (h *Handler) buildCallback() oauth.Callback {
	callback := oauth.Callback{URL: httpapi.JoinURL(h.env.PublicURL, oauth.CallbackPath)}
	if strings.HasPrefix(callback.URL, "https://") {
		callback.DocumentURL = httpapi.JoinURL(h.env.PublicURL, clientMetadataPath)
	}
	return callback
}

func (h *Handler) getClientMetadata(r *httpapi.Request) error {
	if h.buildCallback().DocumentURL == "" {
		return httpapi.NotFoundf("a client metadata document requires an https public_url")
	}
	return r.WriteOK(h.buildCallback().BuildClientDocument())
}

// withErrorPage renders an error from handle as HTML.
func withErrorPage(handle httpapi.HandlerFunc) httpapi.HandlerFunc {
	return func(r *httpapi.Request) error {
		r.Writer.Header().Set("Referrer-Policy", "no-referrer")
		if err := handle(r); err != nil {
			problem := r.ReportError(err)
			oauth.Page{Title: "Not connected", Text: problem.Detail}.Write(r.Writer, problem.Status)
		}
		return nil
	}
}

// pendingSignIn is the sign-in that a link's ticket identifies.
type pendingSignIn struct {
	engine.SignIn
	ticket     string
	byOperator bool // the operator may act as any user, and so may pass the link to anyone
}

// resolveTicket returns errStaleLink unless the sign-in is still needed.
func (h *Handler) resolveTicket(ctx context.Context, ticket string) (signIn pendingSignIn, err error) {
	signIn.ticket = ticket
	if runID, source, ok := h.grants.VerifyRunTicket(ticket); ok {
		signIn.SignIn, err = h.env.Engine.GetPendingSignIn(ctx, runID, source)
	} else {
		var offer oauth.SignInRequest
		offer, err = h.grants.GetSignInRequest(ctx, ticket)
		signIn.Agent, signIn.User, signIn.byOperator = offer.Agent, offer.User, offer.Operator
		_, signIn.Source = h.findSource(offer.Agent, offer.Source)
	}
	switch config, problem := signIn.Source.OAuth(), apitypes.ToProblem(err); {
	case err != nil && (problem == nil || problem.Status >= http.StatusInternalServerError):
		return signIn, err
	case err != nil || config == nil:
		return signIn, errStaleLink
	case config.Shared && !signIn.byOperator:
		return signIn, httpapi.Forbiddenf(
			"Everyone here shares one account at %s, and only the operator can connect it, with `bridle login`. The conversation then resumes automatically.", signIn.Source.DisplayName())
	}
	return signIn, nil
}

// authorizeTicket rejects a browser that is signed in as another user. verified is
// true if the sign-in needs no code to prove which user it belongs to.
func (h *Handler) authorizeTicket(r *httpapi.Request, ticket string) (signIn pendingSignIn, verified bool, err error) {
	signIn, err = h.resolveTicket(r.Context(), ticket)
	switch {
	case err != nil:
		return signIn, false, err
	case h.env.Identity.IsDisabled() || r.Operator || signIn.Source.OAuth().Shared:
		return signIn, true, nil
	case r.Unauthenticated:
		return signIn, signIn.byOperator, nil
	case r.User.ID != signIn.User.ID || r.User.Anonymous != signIn.User.Anonymous:
		return signIn, false, httpapi.Forbiddenf("This link is for someone else. You are signed in as %s.", cmp.Or(r.User.Name, r.User.ID))
	}
	return signIn, true, nil
}

func (h *Handler) beginSignIn(r *httpapi.Request) error {
	signIn, _, err := h.authorizeTicket(r, r.PathValue("ticket"))
	if err != nil {
		return err
	}
	authorizationURL, state, err := h.grants.BeginSignIn(r.Context(), signIn.Source, signIn.User, h.buildCallback())
	if err != nil {
		return h.reportSignInFailure(signIn, err)
	}
	h.setFlowCookie(r, state, h.grants.SignFlowCookie(state, signIn.ticket), int(oauth.FlowLifetime.Seconds()))
	http.Redirect(r.Writer, r.Request, authorizationURL, http.StatusSeeOther)
	return nil
}

// formatCookieName returns a different name for each sign-in, so that several can be in progress.
func formatCookieName(state string) string { return fmt.Sprintf("bridle_oauth_%.8s", state) }

func (h *Handler) setFlowCookie(r *httpapi.Request, state, value string, maxAgeSeconds int) {
	callbackURL, _ := url.Parse(h.buildCallback().URL) // validated with the settings
	http.SetCookie(r.Writer, &http.Cookie{
		Name: formatCookieName(state), Value: value, Path: callbackURL.Path, MaxAge: maxAgeSeconds,
		HttpOnly: true, Secure: callbackURL.Scheme == "https", SameSite: http.SameSiteLaxMode,
	})
}

func (h *Handler) finishSignIn(r *httpapi.Request) error {
	state := r.GetQuery("state")
	cookie, err := r.Cookie(formatCookieName(state))
	if err != nil {
		return errOtherBrowser
	}
	ticket, ok := h.grants.VerifyFlowCookie(state, cookie.Value)
	if !ok {
		return errOtherBrowser
	}
	signIn, verified, err := h.authorizeTicket(r, ticket)
	if err != nil {
		return err
	}
	h.setFlowCookie(r, state, "", -1)
	ctx, code := context.WithoutCancel(r.Context()), ""
	if verified {
		err = h.grants.FinishSignIn(ctx, signIn.Source, signIn.User, r.URL.Query())
	} else {
		code, err = h.grants.IssueClaimCode(ctx, signIn.Source, signIn.User, r.URL.Query(), ticket)
	}
	switch {
	case errors.Is(err, oauth.ErrNoFlow):
		return errStaleLink
	case errors.Is(err, oauth.ErrDeclined): // this ends a wait for more scopes
		return cmp.Or[error](h.resumeRuns(ctx, signIn), apitypes.Problemf(http.StatusForbidden, "declined", "You declined, so nothing has changed. You can close this tab."))
	case err != nil:
		return h.reportSignInFailure(signIn, err)
	case !verified:
		// With "*", any page could open its own link and receive a visitor's code.
		origins := slices.DeleteFunc(slices.Clone(h.env.Origins), func(origin string) bool { return origin == "*" })
		oauth.NewClaimCodePage(signIn.Agent, signIn.Source, signIn.User, code, origins).Write(r.Writer, http.StatusAccepted)
		return nil
	}
	if err := h.closeTicket(ctx, signIn); err != nil {
		return err
	}
	oauth.NewConnectedPage(signIn.Agent, signIn.Source, signIn.User).Write(r.Writer, http.StatusOK)
	return nil
}

func (h *Handler) completeWithCode(r *httpapi.Request, code string) (signIn pendingSignIn, err error) {
	ctx := context.WithoutCancel(r.Context())
	ticket, err := h.grants.GetClaimTicket(ctx, r.User, code)
	if err == nil {
		signIn, err = h.resolveTicket(ctx, ticket)
	}
	if err == nil && signIn.User.Workspace != "" && !slices.Contains(r.User.Workspaces, signIn.User.Workspace) {
		err = oauth.ErrNoFlow
	}
	if err == nil {
		err = h.grants.ClaimGrant(ctx, signIn.Source, signIn.User, code)
	}
	switch {
	case errors.Is(err, oauth.ErrNoFlow), errors.Is(err, errStaleLink):
		return signIn, httpapi.ErrInvalidCode
	case err != nil:
		return signIn, err
	}
	return signIn, h.closeTicket(ctx, signIn)
}

// closeTicket invalidates the link of a completed sign-in, and resumes the runs that waited for it.
func (h *Handler) closeTicket(ctx context.Context, signIn pendingSignIn) error {
	return errors.Join(h.grants.DeleteSignInRequest(ctx, signIn.ticket), h.resumeRuns(ctx, signIn))
}

func (h *Handler) resumeRuns(ctx context.Context, signIn pendingSignIn) error {
	if signIn.Source.OAuth().Shared {
		return h.env.Engine.ResumeAfterSignIn(ctx, "")
	}
	return h.env.Engine.ResumeAfterSignIn(ctx, signIn.User.ID)
}

// reportSignInFailure logs err and omits it from the response, since it describes the operator's network.
func (h *Handler) reportSignInFailure(signIn pendingSignIn, err error) error {
	h.env.Logger.Error("a sign-in failed", "agent", signIn.Agent, "source", signIn.Source.Name, "user", signIn.User.ID, "detail", err)
	return apitypes.Problemf(http.StatusBadGateway, "sign_in_failed", "Signing in to %s did not work. Try the link again; if that fails too, tell the operator, whose log has the cause.", signIn.Source.DisplayName())
}
