# A CronJob as a team already has it: a shell script in an image with no Node. It always fails, to show where that ends up.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: purge-media
spec:
  schedule: "0 3 * * *"
  timeZone: Europe/London
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: purge
              image: localhost/shell:1
              command: [sh, -c, "ls /media/uploads"]
