# Optional: lets only Berth write a pod's plan and promise. A user who wrote a plan could start a gang past its queue's limit.
# A copy of a running pod's manifest is then refused until those annotations are removed from it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-plans
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/status]}
  matchConditions:
    - name: not-berth
      expression: request.userInfo.username != "system:serviceaccount:berth:berth"
  validations:
    - expression: >-
        ["berth.io/plan", "berth.io/promise"].all(key,
          object.metadata.?annotations[?key].orValue("") == (oldObject == null ? "" : oldObject.metadata.?annotations[?key].orValue("")))
      message: only Berth may write the annotations berth.io/plan and berth.io/promise
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-plans
spec:
  policyName: berth-plans
  validationActions: [Deny]
