import { GCP_IAP } from '../../legs/gcp-iap/spec.ts';
import { cloudForward } from './cloud-forward.ts';

export const iap = cloudForward({
  lastLeg: GCP_IAP,
  description: "Forwards a local port through Google's Identity-Aware Proxy, with no sshd, key or gcloud.",
  hostname: 'A host in `dest_group`. With `instance`, leave it out: IAP reaches only the instance itself.',
});
