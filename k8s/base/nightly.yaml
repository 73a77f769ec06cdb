apiVersion: batch/v1
kind: CronJob
metadata: {name: fabricbench-nightly}
spec:
  schedule: "30 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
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
              args: [run, nightly]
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
