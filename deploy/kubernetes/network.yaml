# Reticent's pods may make and take only the connections below. Edit each line marked EDIT.
# The addresses in 192.0.2.0/24 are reserved for examples, so they lead nowhere until you do.
# Probes need no rule, since a pod's own node can always reach it.

# The server, the tools and the backups take no connection, and reach only DNS and the database.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reticent-all
spec:
  podSelector:
    matchExpressions:
      - key: app.kubernetes.io/name
        operator: In
        values: [reticent, reticent-tools, reticent-backup]
  policyTypes: [Ingress, Egress]
  egress:
    - to:  # EDIT if the cluster's DNS is elsewhere, as with OpenShift or NodeLocal DNSCache
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: kube-system
          podSelector:
            matchLabels:
              k8s-app: kube-dns
      ports:
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
    - to:  # EDIT: every host of the database. For one in the cluster, use selectors as above.
        - ipBlock: {cidr: 192.0.2.1/32}
      ports:
        - {protocol: TCP, port: 5432}
---
# Policies add up, so the server has these as well.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: reticent-server
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: reticent
  policyTypes: [Ingress, Egress]
  ingress:
    - from:  # EDIT: the namespace of your ingress controller
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: ingress
      ports:
        - {protocol: TCP, port: 8000}
    - from:  # EDIT: Prometheus
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
          podSelector:
            matchLabels:
              app.kubernetes.io/name: prometheus
      ports:
        - {protocol: TCP, port: 8000}
  # Delete a whole rule that you do not need. With an empty `to`, it would allow every address.
  egress:
    - to:  # EDIT: the identity provider, and the hosts of CDS Hooks clients' keys
        - ipBlock: {cidr: 192.0.2.2/32}
      ports:
        - {protocol: TCP, port: 443}
    - to:  # EDIT: the servers in RETICENT_FHIR_SERVERS
        - ipBlock: {cidr: 192.0.2.3/32}
      ports:
        - {protocol: TCP, port: 443}
