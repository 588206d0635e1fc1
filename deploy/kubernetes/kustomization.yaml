# kubectl apply -k deploy/kubernetes; docs/guides/deploying.md says what to do first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reticent
resources:
  - volumes.yaml
  - server.yaml
  - tools.yaml
  - backup.yaml
  - network.yaml  # edit it first, or no pod can reach the database

# Name the image that you built and pushed. The server, the tools and the backups all use it.
images:
  - name: reticent
    newName: registry.example.org/reticent
    newTag: "0.1.0"

# Any RETICENT_* setting may be added. Applying a change replaces the replicas one at a time.
configMapGenerator:
  - name: reticent
    literals:
      - RETICENT_PRODUCTION=true
      # Each entry of the secret `reticent` is a file in /config.
      - RETICENT_RECORDS_FILE=/config/records-url
      # To let people sign in, add oidc.toml and the client's secret to that secret.
      # - RETICENT_OIDC=/config/oidc.toml
      # - RETICENT_PUBLIC_URL=https://reticent.example.org
