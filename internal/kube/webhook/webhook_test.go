package webhook

import (
	"encoding/json"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-scheduler/berth/internal/guard"
	"github.com/berth-scheduler/berth/internal/kube/objects"
)

type (
	edit  = func(*batchv1.Job)
	pairs = map[string]string
)

// newJob returns a labelled Job of four pods, with the API server's defaults and some edits.
func newJob(edits ...edit) *batchv1.Job {
	j := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "train", Labels: pairs{objects.QueueLabel: "research"}}}
	j.Spec.Parallelism, j.Spec.Completions = new(int32(4)), new(int32(4))
	j.Spec.Template.Spec = corev1.PodSpec{SchedulerName: corev1.DefaultSchedulerName, Containers: []corev1.Container{{Name: "main", Image: "none"}}}
	for _, edit := range edits {
		if edit != nil {
			edit(j)
		}
	}
	return j
}

// asGang makes the template what the webhook makes of an unedited newJob.
func asGang(j *batchv1.Job) {
	t := &j.Spec.Template
	t.Labels, t.Annotations = pairs{objects.QueueLabel: "research", objects.GroupLabel: "train"}, pairs{objects.SizeAnnotation: "4"}
	t.Spec.SchedulerName, t.Spec.SchedulingGates = "second", []corev1.PodSchedulingGate{{Name: objects.Gate}}
}

func label(key, value string) edit {
	return func(j *batchv1.Job) { metav1.SetMetaDataLabel(&j.Spec.Template.ObjectMeta, key, value) }
}

func annotation(key, value string) edit {
	return func(j *batchv1.Job) { metav1.SetMetaDataAnnotation(&j.Spec.Template.ObjectMeta, key, value) }
}

func jobAnnotation(key, value string) edit {
	return func(j *batchv1.Job) { metav1.SetMetaDataAnnotation(&j.ObjectMeta, key, value) }
}

func pods(parallelism, completions int32) edit {
	return func(j *batchv1.Job) { j.Spec.Parallelism, j.Spec.Completions = &parallelism, &completions }
}

func deadline(seconds int64) edit {
	return func(j *batchv1.Job) { j.Spec.ActiveDeadlineSeconds = &seconds }
}

func scheduler(name string) edit {
	return func(j *batchv1.Job) { j.Spec.Template.Spec.SchedulerName = name }
}

func gates(names ...string) edit {
	return func(j *batchv1.Job) {
		j.Spec.Template.Spec.SchedulingGates = nil
		for _, name := range names {
			j.Spec.Template.Spec.SchedulingGates = append(j.Spec.Template.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: name})
		}
	}
}

func ownedBy(apiVersion, kind string) edit {
	return func(j *batchv1.Job) {
		j.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: "owner", Controller: new(true)}}
	}
}

func both(first, second edit) edit {
	return func(j *batchv1.Job) {
		first(j)
		second(j)
	}
}

func unlabelled(j *batchv1.Job) { j.Labels = nil }

func encode[T *batchv1.Job | admissionv1.AdmissionReview](t *testing.T, value T) []byte {
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return text
}

func post(t *testing.T, body string) *httptest.ResponseRecorder {
	access, err := guard.NewAccess(guard.Settings{Listen: "127.0.0.1:0", Insecure: true})
	require.NoError(t, err)
	var counted []int
	h := &Webhook{SchedulerName: "second", Access: access, Logger: hclog.NewNullLogger(), Responded: func(status int) { counted = append(counted, status) }}
	w := httptest.NewRecorder()
	h.Handler().ServeHTTP(w, httptest.NewRequest(http.MethodPost, "/jobs", strings.NewReader(body)))
	assert.Equal(t, []int{w.Code}, counted)
	return w
}

func ask(t *testing.T, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	w := post(t, string(encode(t, admissionv1.AdmissionReview{TypeMeta: reviewType, Request: request})))
	require.Equal(t, http.StatusOK, w.Code, w.Body.String())
	var review admissionv1.AdmissionReview
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &review))
	require.Equal(t, reviewType, review.TypeMeta)
	require.Equal(t, request.UID, review.Response.UID)
	return review.Response
}

// requestFor returns a request to update stored, or to create the Job if stored is nil.
func requestFor(t *testing.T, j, stored *batchv1.Job) *admissionv1.AdmissionRequest {
	request := &admissionv1.AdmissionRequest{UID: "request", Kind: jobKind, Operation: admissionv1.Create}
	request.Object.Raw = encode(t, j)
	if stored != nil {
		request.Operation, request.OldObject.Raw = admissionv1.Update, encode(t, stored)
	}
	return request
}

// admit returns the Job after its patch, applied with the library that the API server uses.
func admit(t *testing.T, j, stored *batchv1.Job) *batchv1.Job {
	response := ask(t, requestFor(t, j, stored))
	require.True(t, response.Allowed, response.Result)
	if response.Patch == nil {
		return j
	}
	require.Equal(t, new(admissionv1.PatchTypeJSONPatch), response.PatchType)
	patch, err := jsonpatch.DecodePatch(response.Patch)
	require.NoError(t, err)
	text, err := patch.Apply(encode(t, j))
	require.NoError(t, err)
	patched := new(batchv1.Job)
	require.NoError(t, json.Unmarshal(text, patched))
	return patched
}

func TestALabelledJobBecomesAGang(t *testing.T) {
	const estimate, size = "berth.io/estimate", objects.SizeAnnotation
	long := strings.Repeat("a", 62)
	// want is how the result differs from asGang.
	for name, c := range map[string]struct{ given, want edit }{
		"the label is enough":                   {},
		"the label may be on the template":      {given: both(unlabelled, label(objects.QueueLabel, "research"))},
		"an empty scheduler name is no choice":  {given: scheduler("")},
		"the size is parallelism":               {pods(3, 9), annotation(size, "3")},
		"the size is completions if fewer":      {pods(9, 2), annotation(size, "2")},
		"the largest gang is allowed":           {pods(2048, 5000), annotation(size, "2048")},
		"completions may be missing":            {given: func(j *batchv1.Job) { j.Spec.Completions = nil }},
		"parallelism is 1 if missing":           {func(j *batchv1.Job) { j.Spec.Parallelism = nil }, annotation(size, "1")},
		"a generated name gives its prefix":     {func(j *batchv1.Job) { j.Name, j.GenerateName = "", "sweep-" }, label(objects.GroupLabel, "sweep")},
		"a long name is cut":                    {func(j *batchv1.Job) { j.Name = long + "bc" }, label(objects.GroupLabel, long+"b")},
		"a cut name doesn't end in a dot":       {func(j *batchv1.Job) { j.Name = long + ".c" }, label(objects.GroupLabel, long)},
		"the topology is copied":                {jobAnnotation("berth.io/topology", `{"mode": "required"}`), annotation("berth.io/topology", `{"mode": "required"}`)},
		"the profile is copied":                 {jobAnnotation("berth.io/profile", "p"), annotation("berth.io/profile", "p")},
		"the spec is copied":                    {jobAnnotation("berth.io/spec", "{}"), annotation("berth.io/spec", "{}")},
		"other annotations are not copied":      {given: both(jobAnnotation(objects.PlanAnnotation, "{}"), jobAnnotation("note", "x"))},
		"the deadline is the estimate":          {deadline(3600), annotation(estimate, "3600s")},
		"a deadline of centuries is none":       {given: deadline(math.MaxInt64)},
		"the Job's estimate beats the deadline": {both(deadline(3600), jobAnnotation(estimate, "5m")), annotation(estimate, "5m")},
		"the template's estimate stays":         {both(jobAnnotation(estimate, "5m"), annotation(estimate, "1m")), annotation(estimate, "1m")},
		"the template's queue stays":            {label(objects.QueueLabel, "other"), label(objects.QueueLabel, "other")},
		"the template's group stays":            {label(objects.GroupLabel, "mine"), label(objects.GroupLabel, "mine")},
		"the template's size stays":             {both(pods(5000, 5000), annotation(size, "8")), annotation(size, "8")},
		"the template's scheduler stays":        {scheduler("third"), scheduler("third")},
		"other labels and annotations stay":     {both(label("a/b", "c"), annotation("d", "")), both(label("a/b", "c"), annotation("d", ""))},
		"other gates stay":                      {gates("example.com/data"), gates("example.com/data", objects.Gate)},
		"a JobSet's Job without a group":        {given: ownedBy("jobset.x-k8s.io/v1alpha2", "JobSet")},
		"a CronJob's Job with a group":          {given: both(ownedBy("batch/v1", "CronJob"), label(objects.GroupLabel, "train"))},
	} {
		t.Run(name, func(t *testing.T) {
			created := admit(t, newJob(c.given), nil)
			assert.Equal(t, newJob(c.given, asGang, c.want), created)
			assert.Nil(t, ask(t, requestFor(t, created, nil)).Patch, "a second call changes nothing")
			assert.Equal(t, created, admit(t, newJob(c.given), created), "the same manifest gives the same template")
		})
	}
}

func TestThePodsOfAPatchedJobAreMembers(t *testing.T) {
	template := admit(t, newJob(jobAnnotation("berth.io/profile", "p"), jobAnnotation("berth.io/spec", `{"a": 1}`),
		jobAnnotation("berth.io/topology", `{"mode": "required", "level": "rack"}`)), nil).Spec.Template
	member, err := objects.ReadMember(&corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, "default")
	require.NoError(t, err)
	assert.Equal(t, 4, member.Size)
	assert.Equal(t, "p", member.Request.Profile)
	assert.Equal(t, "rack", member.Topology.Level)
	assert.Contains(t, member.Request.Spec, "a")
}

func TestAnUpdateGetsBackOnlyWhatWasStored(t *testing.T) {
	for name, c := range map[string]struct{ sent, stored, want *batchv1.Job }{
		"the size outlasts a change of parallelism": {newJob(pods(0, 4)), newJob(asGang), newJob(pods(0, 4), asGang)},
		"a new deadline adds no estimate":           {newJob(deadline(60)), newJob(asGang), newJob(deadline(60), asGang)},
		"the scheduler outlasts the setting":        {newJob(), newJob(asGang, scheduler("former")), newJob(asGang, scheduler("former"))},
		"an annotation of the user's can go":        {newJob(asGang), newJob(asGang, annotation("berth.io/profile", "p")), newJob(asGang)},
		"a Job from before the webhook is no gang":  {newJob(), newJob(), newJob()},
	} {
		t.Run(name, func(t *testing.T) { assert.Equal(t, c.want, admit(t, c.sent, c.stored)) })
	}
}

func TestWhatIsLeftAlone(t *testing.T) {
	pod, deletion, status := requestFor(t, newJob(), nil), requestFor(t, newJob(), nil), requestFor(t, newJob(), newJob(asGang))
	pod.Kind = metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}
	deletion.Operation, deletion.Object.Raw = admissionv1.Delete, nil
	status.SubResource = "status"
	for name, request := range map[string]*admissionv1.AdmissionRequest{
		"a Job without the label":     requestFor(t, newJob(unlabelled), nil),
		"a JobSet's Job with a group": requestFor(t, newJob(ownedBy("jobset.x-k8s.io/v1alpha2", "JobSet"), label(objects.GroupLabel, "all")), nil),
		"another kind":                pod,
		"a deletion":                  deletion,
		"a status":                    status,
	} {
		assert.Equal(t, &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}, ask(t, request), name)
	}
}

func TestAJobThatCannotBeAGangIsDenied(t *testing.T) {
	for reason, given := range map[string]edit{
		"runs 2049 pods at once, and a gang may have at most 2048": pods(2049, 2049),
		"the Job runs no pods":               pods(0, 4),
		"spec.template.spec.nodeName is set": func(j *batchv1.Job) { j.Spec.Template.Spec.NodeName = "n1" },
		"the label berth.io/queue is empty":  func(j *batchv1.Job) { j.Labels[objects.QueueLabel] = "" },
	} {
		response := ask(t, requestFor(t, newJob(given), nil))
		require.False(t, response.Allowed, reason)
		assert.Contains(t, response.Result.Message, reason)
		assert.Nil(t, response.Patch)
	}
}

func TestABadBodyIsRefused(t *testing.T) {
	const review = `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview"`
	const request = review + `, "request": {"kind": {"group": "batch", "version": "v1", "kind": "Job"}, `
	for _, c := range []struct {
		body, reason string
		status       int
	}{
		{"{", "not an AdmissionReview", 400},
		{review + "}", "with a request", 400},
		{`{"apiVersion": "admission.k8s.io/v1beta1", "kind": "AdmissionReview", "request": {}}`, "admissionReviewVersions", 400},
		{request + `"operation": "CREATE", "object": {"spec": 1}}}`, "request.object is not a Job", 400},
		{request + `"operation": "UPDATE", "object": ` + string(encode(t, newJob())) + "}}", "request.oldObject is not a Job", 400},
		{strings.Repeat(" ", maxBody+1), "over the limit of 7 MiB", 413},
	} {
		w := post(t, c.body)
		assert.Equal(t, c.status, w.Code, c.reason)
		assert.Contains(t, w.Body.String(), c.reason)
	}
}
