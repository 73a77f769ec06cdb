apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Its own account and role, so that deleting it takes nothing from standing agents.
resources: [access, job.yaml]
components: [../../settings]
