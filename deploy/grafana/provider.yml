apiVersion: 1
providers:
  - name: edmstream
    type: file
    options:
      path: /etc/dashboards
