package httpapi

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/netip"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/bridle/bridle/cmd/bridle/internal/apitypes"
	"github.com/bridle/bridle/engine/journal"
)

// Limits apply to each user, each webhook, and each address of anonymous callers.
// Zero means the default. They apply neither to the operator nor to a server with no `auth`.
type Limits struct {
	Requests int // of any kind, per minute; 12,000
	Messages int // that start or steer a run, per minute; 1,200
	Streams  int // open at once on one node; 2,000
}

// Rate selects one of the per-minute Limits.
type Rate int

// The values of Rate.
const (
	RequestRate Rate = iota
	MessageRate
)

const (
	maxBuckets   = 100_000
	limitsTopic  = "limits"
	publishDelay = 200 * time.Millisecond // other nodes learn of a request this much later
)

type bucketKey struct {
	rate   Rate
	client string
}

// usageCounts has the number of requests by Rate and client. Nodes exchange it as JSON.
type usageCounts [2]map[string]int

type limiter struct {
	perMinute  [2]int // by Rate
	maxStreams int
	peers      journal.Peers
	bodyMemory *semaphore.Weighted // of maxLargeBodyBytes

	mu           sync.Mutex // must be held to call getBucket, checkBucket and consumeToken
	buckets      *simplelru.LRU[bucketKey, *rate.Limiter]
	streamCounts map[string]int
	unpublished  *usageCounts
}

func newLimiter(limits Limits, peers journal.Peers) *limiter {
	buckets, _ := simplelru.NewLRU[bucketKey, *rate.Limiter](maxBuckets, nil)
	l := &limiter{
		perMinute:  [...]int{RequestRate: cmp.Or(limits.Requests, 12_000), MessageRate: cmp.Or(limits.Messages, 1_200)},
		maxStreams: cmp.Or(limits.Streams, 2_000), peers: peers, buckets: buckets, streamCounts: map[string]int{},
		bodyMemory: semaphore.NewWeighted(maxLargeBodyBytes),
	}
	if peers != nil {
		peers.Hear(limitsTopic, l.applyPeerUsage)
	}
	return l
}

func (l *limiter) getBucket(key bucketKey) *rate.Limiter {
	bucket, ok := l.buckets.Get(key)
	if !ok {
		bucket = rate.NewLimiter(rate.Limit(l.perMinute[key.rate])/60, l.perMinute[key.rate])
		l.buckets.Add(key, bucket)
	}
	return bucket
}

func (l *limiter) checkBucket(key bucketKey) error {
	bucket := l.getBucket(key)
	deficit := 1 - bucket.Tokens()
	if deficit <= 0 {
		return nil
	}
	unit := [...]string{RequestRate: "requests per minute", MessageRate: "messages per minute"}[key.rate]
	return newLimitError(time.Duration(deficit/float64(bucket.Limit())*float64(time.Second)), l.perMinute[key.rate], unit)
}

// consumeToken takes a token from the bucket on this node and, after publishDelay, on the others.
func (l *limiter) consumeToken(key bucketKey) {
	l.getBucket(key).Reserve()
	if l.peers == nil {
		return
	}
	if l.unpublished == nil {
		l.unpublished = &usageCounts{{}, {}}
		time.AfterFunc(publishDelay, l.publishUsage)
	}
	l.unpublished[key.rate][key.client]++
}

func (l *limiter) publishUsage() {
	l.mu.Lock()
	defer l.mu.Unlock()
	message, _ := json.Marshal(l.unpublished) // strings and numbers
	l.unpublished = nil
	l.peers.Tell(limitsTopic, message)
}

func (l *limiter) applyPeerUsage(message []byte) {
	var usage usageCounts
	_ = json.Unmarshal(message, &usage) // publishUsage encoded it, and it was encrypted in transit
	l.mu.Lock()
	defer l.mu.Unlock()
	for kind, counts := range usage {
		for client, count := range counts {
			bucket := l.getBucket(bucketKey{Rate(kind), client})
			bucket.ReserveN(time.Now(), min(count, bucket.Burst())) // the balance may become negative
		}
	}
}

func newLimitError(retryAfter time.Duration, limit int, unit string) error {
	problem := apitypes.Problemf(http.StatusTooManyRequests, "rate_limited", "rate limit exceeded: more than %d %s", limit, unit)
	problem.RetryAfter = max(retryAfter, time.Second)
	return problem
}

// limitKey identifies the client for the limits. Anonymous ids are free to create, so their address is used.
func (r *Request) limitKey() string {
	if r.User.Anonymous {
		return "address " + r.RemoteNetwork()
	}
	return "user " + r.User.ID
}

// RemoteNetwork returns the client's IPv4 address or IPv6 /64, since one host can use a whole /64.
func (r *Request) RemoteNetwork() string {
	remote, _ := netip.ParseAddrPort(r.RemoteAddr) // all clients without an address count as one
	address := remote.Addr().Unmap()
	if address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().String()
	}
	return address.String()
}

func (r *Request) isExemptFromLimits() bool { return r.Operator || r.env.Identity.IsDisabled() }

// ConsumeRate counts the request against the caller's limit of this kind, or returns a 429 problem.
func (r *Request) ConsumeRate(kind Rate) error {
	if r.isExemptFromLimits() {
		return nil
	}
	l, key := r.env.limiter, bucketKey{kind, r.limitKey()}
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.checkBucket(key)
	if err == nil {
		l.consumeToken(key)
	}
	return err
}

// CheckRate is ConsumeRate for a request that counts against client only if consume is called.
// Concurrent requests can make the balance negative, which delays later ones.
func (r *Request) CheckRate(kind Rate, client string) (consume func(), err error) {
	if r.isExemptFromLimits() {
		return func() {}, nil
	}
	l, key := r.env.limiter, bucketKey{kind, client}
	l.mu.Lock()
	defer l.mu.Unlock()
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.consumeToken(key)
	}, l.checkBucket(key)
}

// WithStreamSlot counts the request as an open stream while serve runs, or returns a 429 problem.
func (r *Request) WithStreamSlot(serve func() error) error {
	l, client := r.env.limiter, r.limitKey()
	defer l.addStreams(client, -1)
	if l.addStreams(client, 1) > l.maxStreams && !r.isExemptFromLimits() {
		return newLimitError(5*time.Second, l.maxStreams, "concurrent streams")
	}
	return serve()
}

// addStreams changes the number of client's open streams by delta, and returns it.
func (l *limiter) addStreams(client string, delta int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.streamCounts[client] += delta
	if l.streamCounts[client] == 0 {
		delete(l.streamCounts, client)
	}
	return l.streamCounts[client]
}
