num-threads: 1
user: {{user}}
listen:
  host: 127.0.0.1
  port: {{port}}
  ssl:
    certificate-file: {{chain}}
    key-file: {{key}}
    ocsp-update-interval: 0
hosts:
  default:
    paths:
      /:
        file.dir: {{packed}}
        file.send-compressed: ON
