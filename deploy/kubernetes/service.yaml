# The dashboard and /metrics. Both ask for the token.
apiVersion: v1
kind: Service
metadata:
  name: peerloom
spec:
  selector:
    app.kubernetes.io/name: peerloom
    app.kubernetes.io/component: driver
  # A site that is not ready is the one most worth looking at.
  publishNotReadyAddresses: true
  ports:
    - name: http
      port: 8642
      targetPort: http
