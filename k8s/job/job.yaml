# Its log is the report. It completes if the run passes, and fails otherwise.
apiVersion: batch/v1
kind: Job
metadata: {name: fabricbench}
spec:
  # A second try would hide the first one's verdict.
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: run
          image: fabricbench
          args: [run, fabric]
          env:
            - {name: FABRICBENCH_CONTROLLER, value: "fabricbench.fabricbench.svc:7470"}
            - {name: FABRICBENCH_CREDENTIALS, value: /credentials}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        - {name: credentials, secret: {secretName: fabricbench-operator}}
