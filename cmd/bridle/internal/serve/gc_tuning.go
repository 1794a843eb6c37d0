package serve

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

const (
	// stackBytesThreshold is the total stack size at a few hundred live streams.
	stackBytesThreshold = 1 << 20
	// smallHeapBytes is the live heap below which a busy server would collect several times a second.
	smallHeapBytes = 32 << 20
)

// startGCTuning lets the heap grow between collections by a fifth while there are many
// live streams or the heap is mostly uploads, and otherwise lets a small heap triple. Setting GOGC disables it.
var startGCTuning = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		adjustGCPercent(struct{}{})
	}
})

// adjustGCPercent sets the GC percent, and schedules itself for after the next collection.
func adjustGCPercent(struct{}) {
	samples := []metrics.Sample{{Name: "/gc/scan/stack:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	metrics.Read(samples)
	percent := 100
	switch stackBytes, liveBytes := samples[0].Value.Uint64(), samples[1].Value.Uint64(); {
	case stackBytes > stackBytesThreshold:
		percent = 20
	case liveBytes > 2*smallHeapBytes && samples[2].Value.Uint64() < liveBytes/4: // without pointers, so a collection is cheap
		percent = 20
	case liveBytes < smallHeapBytes:
		percent = 200
	}
	debug.SetGCPercent(percent)
	runtime.AddCleanup(new([32]byte), adjustGCPercent, struct{}{})
}
