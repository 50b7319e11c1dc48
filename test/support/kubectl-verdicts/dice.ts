import { Random } from '../../../scripts/soak/random.ts';

export class Dice extends Random {
  /** `share` is from 0 to 1. */
  chance(share: number): boolean {
    return this.below(1000) < share * 1000;
  }
}
