import { AZURE_BASTION } from '../../legs/azure-bastion/spec.ts';
import { cloudForward } from './cloud-forward.ts';

export const azureBastion = cloudForward({
  lastLeg: AZURE_BASTION,
  description:
    'Forwards a local port to a port of a VM, or to an AKS cluster, through Azure Bastion, with no sshd, key or Azure CLI.',
  hostname: "For a cluster, its API server's name. For a VM, leave it out: any other machine is an error.",
});
