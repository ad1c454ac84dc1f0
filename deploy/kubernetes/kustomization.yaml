# A site for the Kubeflow Spark operator, 2.1 or later:  kubectl apply -k deploy/kubernetes
# The Secret `peerloom` is made by hand, so that it stands in no file. See docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: peerloom
resources:
  - access.yaml
  - storage.yaml
  - service.yaml
  - application.yaml
configMapGenerator:
  - name: peerloom
    files: [peerloom.toml]
    options:
      # Kustomize cannot follow a changing name into a SparkApplication.
      disableNameSuffixHash: true
