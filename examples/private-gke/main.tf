terraform {
  required_providers {
    jumphost   = { source = "terraform.local/local/jumphost" }
    google     = { source = "hashicorp/google", version = "~> 7.0" }
    kubernetes = { source = "hashicorp/kubernetes", version = "~> 3.0" }
  }
}

variable "project" {
  description = "The caller needs roles/iap.tunnelResourceAccessor and roles/compute.osLogin in it"
  type        = string
}

variable "cluster_name" {
  description = "A GKE cluster with a private endpoint, whose authorized networks include its own subnet"
  type        = string
}

variable "location" {
  description = "The cluster's region or zone"
  type        = string
}

variable "zone" {
  description = "A zone in the cluster's region, for the bastion"
  type        = string
}

provider "google" {
  project = var.project
}

data "google_container_cluster" "main" {
  name     = var.cluster_name
  location = var.location
}

resource "google_compute_firewall" "iap" {
  name          = "${var.cluster_name}-iap"
  network       = data.google_container_cluster.main.network
  source_ranges = ["35.235.240.0/20"]
  target_tags   = ["${var.cluster_name}-bastion"]

  allow {
    protocol = "tcp"
    ports    = ["22"]
  }
}

# It has no public address, no service account and no SSH key.
resource "google_compute_instance" "bastion" {
  name         = "${var.cluster_name}-bastion"
  zone         = var.zone
  machine_type = "e2-micro"
  tags         = google_compute_firewall.iap.target_tags

  metadata = {
    enable-oslogin          = "TRUE"
    enable-guest-attributes = "TRUE"
  }

  boot_disk {
    initialize_params {
      image = "debian-cloud/debian-12"
    }
  }

  network_interface {
    subnetwork = data.google_container_cluster.main.subnetwork
  }
}

provider "jumphost" {
  # The instance may be booting, and sshd may start before OS Login is set up.
  connect_timeout = "5m"
  retry_login     = true

  gcp_iap {
    instance = google_compute_instance.bastion.id
    os_login = true
  }
}

resource "jumphost_ssh" "gke" {
  url = "https://${data.google_container_cluster.main.private_cluster_config[0].private_endpoint}"

  # Until the instance exists, local_url is unknown, and the kubernetes provider refuses a known cluster with no host.
  local_port = 16443
}

# Ephemeral, so that the token is in neither the state nor a saved plan.
ephemeral "google_client_config" "caller" {}

provider "kubernetes" {
  host                   = "https://127.0.0.1:${jumphost_ssh.gke.local_port}"
  tls_server_name        = jumphost_ssh.gke.tls_server_name
  cluster_ca_certificate = base64decode(data.google_container_cluster.main.master_auth[0].cluster_ca_certificate)
  token                  = ephemeral.google_client_config.caller.access_token
}

resource "kubernetes_config_map_v1" "cluster_info" {
  metadata {
    name = "cluster-info"
  }

  data = {
    cluster = var.cluster_name
  }
}
