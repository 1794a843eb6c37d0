package driver

import (
	"context"
	"net/http/httptrace"
	"slices"
	"sync"

	"github.com/bridle/bridle/engine/model"
	"github.com/bridle/bridle/spec"
)

const (
	// maxRequestImageBytes limits the stored images in one model request. Older ones are left out.
	maxRequestImageBytes = 24 << 20
	// imageMemoryBytes limits the memory that the images of all model calls in flight use.
	imageMemoryBytes = 160 << 20
	// encodingOverhead is the memory that encoding a request needs, as a multiple of its images' size.
	encodingOverhead = 3
)

// loadImages returns a copy of request whose stored images have their Data. It waits for the
// memory that they need, which is reserved until release is called.
func (it *iteration) loadImages(ctx context.Context, m *spec.Model, request *model.Request) (_ context.Context, _ *model.Request, release func(), err error) {
	it.omittedImages = nil
	if !slices.ContainsFunc(request.Messages, func(message model.Message) bool { return slices.ContainsFunc(message.Parts, hasImage) }) {
		return ctx, request, func() {}, nil
	}
	info, err := it.agent.Models[m].Describe(ctx)
	if err != nil {
		return nil, nil, nil, err
	}
	request = new(*request)
	images, totalBytes := copyStoredImages(request)
	memory := it.scheduler.imageMemory
	if memory.Acquire(ctx, (1+encodingOverhead)*totalBytes) != nil {
		return nil, nil, nil, context.Cause(ctx)
	}
	releaseOverhead := sync.OnceFunc(func() { memory.Release(encodingOverhead * totalBytes) })
	release = func() {
		releaseOverhead()
		memory.Release(totalBytes)
	}
	for _, image := range images {
		id := image.Blob
		image.OnOmitted = func() { it.omittedImages = append(it.omittedImages, id) }
		if info.NoImages {
			image.OnOmitted()
		} else if image.Data, err = it.loadBlob(ctx, id, image.Size); err != nil {
			release()
			return nil, nil, nil, err
		}
	}
	trace := &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { releaseOverhead() }}
	return httptrace.WithClientTrace(ctx, trace), request, release, nil
}

func hasImage(part model.Part) bool {
	return part.Image != nil || part.Result != nil && len(part.Result.Images) > 0
}

// copyStoredImages replaces the messages of request with copies, and returns their stored images: the
// latest that fit maxRequestImageBytes. It replaces the others with a note.
func copyStoredImages(request *model.Request) (images []*model.Image, totalBytes int64) {
	const omittedNote = "\n[An earlier image is left out, because the request would be too large.]"
	reserveBytes := func(image model.Image) bool {
		fits := totalBytes+int64(image.Size) <= maxRequestImageBytes
		if fits {
			totalBytes += int64(image.Size)
		}
		return fits
	}
	request.Messages = slices.Clone(request.Messages)
	for i := range slices.Backward(request.Messages) {
		parts := slices.Clone(request.Messages[i].Parts)
		request.Messages[i].Parts = parts
		for j, part := range parts {
			switch {
			case !hasImage(part):
			case part.Result != nil:
				result := new(*part.Result)
				result.Images = slices.DeleteFunc(slices.Clone(result.Images), func(image model.Image) bool { return !reserveBytes(image) })
				if len(result.Images) < len(part.Result.Images) {
					result.Text += omittedNote
				}
				for k := range result.Images {
					images = append(images, &result.Images[k])
				}
				parts[j].Result = result
			case reserveBytes(*part.Image):
				parts[j].Image = new(*part.Image)
				images = append(images, parts[j].Image)
			default:
				parts[j] = model.Part{Text: omittedNote, IsAutomatic: true}
			}
		}
	}
	return slices.DeleteFunc(images, func(image *model.Image) bool { return image.Blob == "" }), totalBytes
}
