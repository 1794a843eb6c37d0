package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/wneessen/go-mail"

	"github.com/bridle/bridle/spec"
)

const maxEmailBytes = 1 << 20

// The values of SMTP.TLS.
const (
	StartTLS    = "starttls"
	ImplicitTLS = "implicit"
	NoTLS       = "none"
)

// ErrNoSMTP means that an agent sends e-mail, and no mail server is configured.
var ErrNoSMTP = errors.New("`notify` has `email`, which needs `smtp.host` and `smtp.from` in the settings")

// SMTP is the mail server for receivers with `email`. The zero value is none.
type SMTP struct {
	Host               string
	Port               int // default 465 with ImplicitTLS, else 587
	Username, Password string
	From               string
	TLS                string // default ImplicitTLS on port 465, else NoTLS on loopback, else StartTLS
}

// Validate checks that the fields of s go together.
func (s SMTP) Validate() error {
	switch {
	case s == SMTP{}:
	case s.Host == "" || s.From == "":
		return errors.New("`smtp` needs `host` and `from`")
	case (s.Username == "") != (s.Password == ""):
		return errors.New("`smtp` needs both `username` and `password`, or neither")
	case s.Password != "" && s.TLS == NoTLS && !s.isLoopback():
		return errors.New("`smtp.password` is not sent to another host with `tls: none`")
	}
	return nil
}

func (s SMTP) isLoopback() bool {
	return spec.IsLoopbackURL("smtp://" + net.JoinHostPort(s.Host, "25"))
}

func (s SMTP) newClient() (*mail.Client, error) {
	const submissionPort, implicitTLSPort = 587, 465
	options := []mail.Option{mail.WithTimeout(deliveryTimeout), mail.WithPort(cmp.Or(s.Port, submissionPort)), mail.WithTLSPolicy(mail.TLSMandatory)}
	switch {
	case s.TLS == ImplicitTLS || s.TLS == "" && s.Port == implicitTLSPort:
		options = append(options, mail.WithSSL(), mail.WithPort(cmp.Or(s.Port, implicitTLSPort)))
	case s.TLS == NoTLS || s.TLS == "" && s.isLoopback():
		options = append(options, mail.WithTLSPolicy(mail.NoTLS))
	}
	if s.Username != "" {
		options = append(options, mail.WithUsername(s.Username), mail.WithPassword(s.Password),
			mail.WithOpportunisticSMTPAuth(mail.SMTPAuthPlain, mail.SMTPAuthLogin, mail.SMTPAuthSCRAMSHA256, mail.SMTPAuthCramMD5))
	}
	return mail.NewClient(s.Host, options...)
}

// sendEmail sends m as plain text. Every attempt has the same Message-ID, derived from id, so that mailboxes can drop a duplicate.
func (s SMTP) sendEmail(ctx context.Context, to, id string, m message) error {
	if s.Host == "" {
		return ErrNoSMTP
	}
	email := mail.NewMsg(mail.WithNoDefaultUserAgent())
	client, err := s.newClient()
	if err := errors.Join(err, email.From(s.From), email.To(to)); err != nil {
		return err
	}
	sender := email.GetFrom()[0].Address
	email.SetMessageIDWithValue(id + sender[strings.LastIndexByte(sender, '@'):])
	email.SetGenHeader("Auto-Submitted", "auto-generated") // RFC 3834: no out-of-office replies
	email.Subject(m.title)
	email.SetBodyString(mail.TypeTextPlain, m.formatText(maxEmailBytes)+"\n")
	err = client.DialAndSendWithContext(ctx, email)
	if email.IsDelivered() { // even if QUIT failed
		return nil
	}
	// A refused sender or sign-in is retried, since a correction of the settings resolves it.
	if failure, ok := errors.AsType[*mail.SendError](err); ok && failure.ErrorCode()/100 == 5 && failure.Reason != mail.ErrSMTPMailFrom {
		return fmt.Errorf("%w: %w", errRejected, err)
	}
	return err
}
