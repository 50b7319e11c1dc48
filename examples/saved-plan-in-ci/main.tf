terraform {
  required_providers {
    jumphost   = { source = "terraform.local/local/jumphost" }
    kubernetes = { source = "hashicorp/kubernetes", version = "~> 3.0" }
  }
}

variable "bastion_host_key" {
  description = "The bastion's public host key. Without it, the first run trusts the key and the state keeps it"
  type        = string
  default     = null
}

variable "cluster_ca_certificate" {
  description = "The cluster's certificate authority, in PEM"
  type        = string
}

# The key comes from JUMPHOST_PRIVATE_KEY in each job, so neither the plan nor the state holds it.
provider "jumphost" {
  hostname = "bastion.example.com"
  username = "deploy"
  host_key = var.bastion_host_key
}

resource "jumphost_ssh" "api" {
  url = "https://api.cluster.internal:6443"
}

# The token comes from KUBE_TOKEN.
provider "kubernetes" {
  host                   = jumphost_ssh.api.local_url
  tls_server_name        = jumphost_ssh.api.tls_server_name
  cluster_ca_certificate = var.cluster_ca_certificate
}

resource "kubernetes_config_map_v1" "settings" {
  metadata {
    name = "settings"
  }

  data = { log_level = "info" }
}
