# Alert rules for a podwright node. docs/monitoring.md tells how to load them.
groups:
  - name: podwright
    rules:
      - alert: AgentDown
        expr: up{job=~"podwright|kube-state-metrics"} == 0 or on () absent(podwright_healthy)
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "The agent gives no metrics, so nothing may be restarting its pods." }

      - alert: NodeUnhealthy
        expr: podwright_healthy == 0 or on (node) kube_node_status_condition{condition="Ready", status="true"} == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "Node {{ $labels.node }} cannot run pods. See: podwright status --node" }

      - alert: NodeUnderPressure
        expr: kube_node_status_condition{condition!="Ready", status="true"} == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "Node {{ $labels.node }} has {{ $labels.condition }}. See: podwright status --node" }

      # The window bridges the runs between two crashes. kube_pod_info ends the alert when the pod has gone.
      - alert: PodCrashLooping
        expr: |
          max by (instance, namespace, pod, container) (
            (
              max_over_time(kube_pod_container_status_waiting_reason{reason="CrashLoopBackOff"}[5m])
              or max_over_time(kube_pod_init_container_status_waiting_reason{reason="CrashLoopBackOff"}[5m])
            )
            and on (instance, namespace, pod, uid) kube_pod_info
          )
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Pod {{ $labels.namespace }}/{{ $labels.pod }} keeps crashing." }

      - alert: PodNotReady
        expr: |
          kube_pod_status_ready{condition="false"} == 1
          unless on (instance, uid) (kube_pod_owner{owner_kind="Job"} or kube_pod_status_phase{phase="Succeeded"} == 1)
          or podwright_pod_edit_waiting
        for: 15m
        labels: { severity: warning }
        annotations:
          { summary: "Pod {{ $labels.namespace }}/{{ $labels.pod }} is not ready, or its edit cannot start." }

      - alert: PodNotManaged
        expr: podwright_pod_sync_failing
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The agent cannot act on pod {{ $labels.namespace }}/{{ $labels.pod }}." }

      - alert: WorkloadDegraded
        expr: podwright_workload_problem{reason=~"Degraded|HeldUp"}
        for: 15m
        labels: { severity: warning }
        annotations:
          { summary: "{{ $labels.namespace }}/{{ $labels.workload }} lacks ready pods, or its rollout is held up." }

      - alert: RolloutStalled
        expr: podwright_workload_problem{reason="Stalled"}
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "The rollout of {{ $labels.namespace }}/{{ $labels.workload }} has stalled." }

      - alert: JobCannotStart
        expr: podwright_workload_problem{reason="CannotStart"}
        for: 5m
        labels: { severity: warning }
        annotations:
          { summary: "{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.workload }} cannot start its pod." }

      - alert: JobFailed
        expr: podwright_workload_problem{reason="Failed"}
        labels: { severity: warning }
        annotations: { summary: "Job {{ $labels.namespace }}/{{ $labels.workload }} has failed." }

      - alert: CronJobFailed
        expr: podwright_cronjob_last_run_failed == 1
        labels: { severity: warning }
        annotations: { summary: "The last run of CronJob {{ $labels.namespace }}/{{ $labels.cronjob }} has failed." }

      - alert: CronJobMissed
        expr: time() - kube_cronjob_next_schedule_time > 15 * 60
        labels: { severity: warning }
        annotations: { summary: "CronJob {{ $labels.namespace }}/{{ $labels.cronjob }} has missed a run." }

      - alert: DiskNearlyFull
        expr: |
          podwright_disk_available_bytes / podwright_disk_capacity_bytes < 0.1
          or podwright_disk_inodes_free / podwright_disk_inodes < 0.1
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "The {{ $labels.disk }} disk has {{ $value | humanizePercentage }} left." }

      - alert: ClaimNearlyFull
        expr: kubelet_volume_stats_available_bytes / kubelet_volume_stats_capacity_bytes < 0.1
        for: 5m
        labels: { severity: critical }
        annotations:
          { summary: "The disk of claim {{ $labels.namespace }}/{{ $labels.persistentvolumeclaim }} is nearly full." }

      - alert: RouteDown
        expr: podwright_route_state{state=~"Failed|NoReadyPods|NotListening"} == 1
        for: 5m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.url }} is down. See: podwright status --routes" }

      - alert: CertificateExpiring
        expr: podwright_certificate_expiration_timestamp_seconds - time() < 14 * 24 * 3600
        labels: { severity: warning }
        annotations: { summary: "The certificate of {{ $labels.host }} ends in {{ $value | humanizeDuration }}." }

      - alert: CertificateNotReady
        expr: podwright_certificate_ready == 0
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.host }} has no good certificate. See: podwright status --routes" }

      - alert: ManifestBroken
        expr: podwright_manifest_errors > 0
        for: 5m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.source }} cannot be applied. See: podwright status --check" }
