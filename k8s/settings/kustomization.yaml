# Applies to everything here. Point the image at your own registry.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
namespace: fabricbench
images:
  - {name: fabricbench, newName: fabricbench, newTag: 0.1.0}
labels:
  - pairs: {app.kubernetes.io/name: fabricbench}
    includeTemplates: true
