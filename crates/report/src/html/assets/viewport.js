// The stretch of time that the timeline shows.

const NARROWEST_NS = 20;

export class Viewport {
  /** @param {number[]} range from the first event to the last @param {() => void} changed */
  constructor([first, last], changed) {
    this.first = first;
    this.last = Math.max(last, first + NARROWEST_NS);
    this.start = first;
    this.length = this.last - first;
    this.changed = changed;
  }

  get end() {
    return this.start + this.length;
  }

  /** @param {number} start @param {number} length */
  show(start, length) {
    this.length = Math.round(Math.min(Math.max(length, NARROWEST_NS), this.last - this.first));
    this.start = Math.round(Math.max(this.first, Math.min(start, this.last - this.length)));
    this.changed();
  }

  showAll() {
    this.show(this.first, Infinity);
  }

  /** Zooms to an interval, with `around` times its length on each side. @param {{start: number, end: number}} interval */
  reveal({ start, end }, around = 0.5) {
    const length = Math.max((end - start) * (1 + 2 * around), NARROWEST_NS);
    this.show((start + end - length) / 2, length);
  }

  /** Pans to an interval if it is out of sight. @param {{start: number, end: number}} interval */
  follow({ start, end }) {
    if (end <= this.start || start >= this.end) this.show(start - this.length / 4, this.length);
  }

  /** @param {number} fraction of the width */
  pan(fraction) {
    this.show(this.start + fraction * this.length, this.length);
  }

  /** @param {number} factor @param {number} pivot */
  zoom(factor, pivot = this.start + this.length / 2) {
    const length = Math.max(this.length * factor, NARROWEST_NS);
    this.show(pivot - ((pivot - this.start) * length) / this.length, length);
  }
}
