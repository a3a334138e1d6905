// Package webhook is a mutating admission webhook. It turns a Job that has the queue label
// into a gang, by adding to the pod template what a user would otherwise write there.
//
// An answer depends only on the request, and changes nothing. So any replica can give it,
// even before it has read the cluster, and callers need not authenticate.
package webhook

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/guard"
)

// maxBody has room for the two Jobs of an update. The API server accepts 3 MiB for each.
const maxBody = 7 << 20

var (
	reviewType = metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"}
	jobKind    = metav1.GroupVersionKind{Group: "batch", Version: "v1", Kind: "Job"}
)

// A Webhook is the handler of its own port.
type Webhook struct {
	// SchedulerName is given to pod templates that have not chosen a scheduler.
	SchedulerName string
	Access        *guard.Access
	Logger        hclog.Logger
	// Responded is told each response's HTTP status. Denying a Job is a 200 too.
	Responded func(status int)

	bodies     guard.Bodies
	failureLog rate.Sometimes
}

// Handler returns the handler of POST /jobs.
func (h *Webhook) Handler() http.Handler {
	h.bodies.Limit, h.failureLog.Interval = maxBody, 10*time.Second
	mux := http.NewServeMux()
	mux.HandleFunc("POST /jobs", h.serve)
	return mux
}

func (h *Webhook) serve(w http.ResponseWriter, r *http.Request) {
	body, err := h.answer(w, r)
	if err != nil {
		status := http.StatusInternalServerError
		if refusal, ok := errors.AsType[*guard.Refusal](err); ok {
			status = refusal.Status
		}
		h.failureLog.Do(func() { h.Logger.Warn("a call of the webhook failed", "error", err) })
		http.Error(w, err.Error(), status)
		h.Responded(status)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(body) // it fails only if the client has gone
	h.Responded(http.StatusOK)
}

func (h *Webhook) answer(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if err := h.Access.Admit(r); err != nil {
		return nil, err
	}
	body, err := h.bodies.Read(w, r)
	defer h.bodies.Release(body)
	if refusal, ok := errors.AsType[*guard.Refusal](err); ok && refusal.Status == http.StatusRequestEntityTooLarge {
		// The usual reason names max_body, which doesn't apply here.
		refusal.Reason = fmt.Sprintf("the body is over the limit of %d MiB; make the Job smaller", maxBody>>20)
	}
	if err != nil {
		return nil, err
	}
	var review admissionv1.AdmissionReview
	if err := json.Unmarshal(body, &review); err != nil {
		return nil, malformed("the body is not an AdmissionReview: " + err.Error())
	}
	if review.TypeMeta != reviewType || review.Request == nil {
		return nil, malformed("want an AdmissionReview of admission.k8s.io/v1 with a request; set admissionReviewVersions: [v1]")
	}
	response, err := h.review(review.Request)
	if err != nil {
		return nil, err
	}
	return json.Marshal(admissionv1.AdmissionReview{TypeMeta: reviewType, Response: response})
}

// review allows whatever it was not made for, so that a registration with too wide a rule
// blocks nothing.
func (h *Webhook) review(request *admissionv1.AdmissionRequest) (*admissionv1.AdmissionResponse, error) {
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	updating := request.Operation == admissionv1.Update
	if request.Kind != jobKind || request.SubResource != "" || request.Operation != admissionv1.Create && !updating {
		return response, nil
	}
	var j, stored job
	if err := json.Unmarshal(request.Object.Raw, &j); err != nil {
		return nil, malformed("request.object is not a Job: " + err.Error())
	}
	if !j.wantsGang() {
		return response, nil
	}
	wanted := j.gangFields(h.SchedulerName)
	if updating {
		if err := json.Unmarshal(request.OldObject.Raw, &stored); err != nil {
			return nil, malformed("request.oldObject is not a Job: " + err.Error())
		}
		wanted = wanted.asStoredIn(stored.Spec.Template)
	} else if reason := j.whyNoGang(); reason != "" {
		response.Allowed = false
		response.Result = &metav1.Status{Code: http.StatusUnprocessableEntity, Message: reason}
		return response, nil
	}
	operations := wanted.patch(j.Spec.Template)
	if len(operations) == 0 {
		return response, nil
	}
	var err error
	response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	response.Patch, err = json.Marshal(operations)
	return response, err
}

func malformed(reason string) error {
	return &guard.Refusal{Status: http.StatusBadRequest, Reason: reason}
}
