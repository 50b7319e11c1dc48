# A cluster with no public endpoint. Its outputs are named as in terraform-aws-modules/eks.

variable "name" {
  type = string
}

variable "subnet_ids" {
  type = list(string)
}

variable "bastion_security_group_id" {
  type = string
}

resource "aws_iam_role" "cluster" {
  name_prefix = "${var.name}-cluster-"
  assume_role_policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sts:AssumeRole", Principal = { Service = "eks.amazonaws.com" } }]
  })
}

resource "aws_iam_role_policy_attachment" "cluster" {
  role       = aws_iam_role.cluster.name
  policy_arn = "arn:aws:iam::aws:policy/AmazonEKSClusterPolicy"
}

resource "aws_eks_cluster" "this" {
  name     = var.name
  role_arn = aws_iam_role.cluster.arn

  access_config {
    authentication_mode                         = "API_AND_CONFIG_MAP"
    bootstrap_cluster_creator_admin_permissions = true
  }

  vpc_config {
    subnet_ids              = var.subnet_ids
    endpoint_private_access = true
    endpoint_public_access  = false
  }

  depends_on = [aws_iam_role_policy_attachment.cluster]
}

resource "aws_vpc_security_group_ingress_rule" "from_bastion" {
  security_group_id            = aws_eks_cluster.this.vpc_config[0].cluster_security_group_id
  referenced_security_group_id = var.bastion_security_group_id
  ip_protocol                  = "tcp"
  from_port                    = 443
  to_port                      = 443
}

# Ephemeral, so that the token is in no state or plan. It lasts 15 minutes, and needs Terraform 1.10 or OpenTofu 1.11.
ephemeral "aws_eks_cluster_auth" "this" {
  name = aws_eks_cluster.this.name
}

output "token" {
  value     = ephemeral.aws_eks_cluster_auth.this.token
  ephemeral = true
}

output "cluster_name" {
  value = aws_eks_cluster.this.name
}

output "cluster_endpoint" {
  value = aws_eks_cluster.this.endpoint

  # The rule then exists before the tunnel, and outlives the tunnel's dependents on destroy.
  depends_on = [aws_vpc_security_group_ingress_rule.from_bastion]
}

output "cluster_certificate_authority_data" {
  value = aws_eks_cluster.this.certificate_authority[0].data
}
