terraform {
  required_providers {
    jumphost = { source = "terraform.local/local/jumphost" }
    http     = { source = "hashicorp/http", version = "~> 3.0" }
  }
}

variable "url" {
  description = "The health check, as the bastion sees it"
  type        = string
}

variable "bastion" {
  description = "How to reach the bastion. It names a key file, since a saved plan could not reopen a tunnel whose key it lacks"
  type = object({
    hostname         = string
    username         = optional(string)
    private_key_file = optional(string)
    host_key         = optional(string)
  })
}

data "jumphost_ssh" "this" {
  url     = var.url
  bastion = var.bastion
}

data "http" "this" {
  url = data.jumphost_ssh.this.local_url
}

output "status" {
  value = data.http.this.status_code
}
