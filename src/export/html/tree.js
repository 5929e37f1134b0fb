// The call tree behind the flame graph. Its weights are recomputed for each selection.

/** @import { Tree, Weights } from "./data.js" */

export class CallTree {
  /** @param {Tree} tree */
  constructor(tree) {
    const count = tree.parents.length;
    this.names = tree.names;
    this.nameIndexes = tree.name_indexes;
    this.parents = tree.parents;
    this.depths = new Uint32Array(count);
    this.firstChildren = new Uint32Array(count);
    this.nextSiblings = new Uint32Array(count);
    this.selves = new Float64Array(count);
    this.totals = new Float64Array(count);
    /** The depth of the deepest node that has weight. */
    this.depth = 0;
    for (let node = 1; node < count; node++) this.depths[node] = this.depths[this.parents[node]] + 1;
    for (let node = count - 1; node > 0; node--) {
      this.nextSiblings[node] = this.firstChildren[this.parents[node]];
      this.firstChildren[this.parents[node]] = node;
    }
  }

  /** @param {number} node */
  name(node) {
    return node ? this.names[this.nameIndexes[node]] : "all";
  }

  /** Sets the tree's weights to the sum of these profiles. @param {Weights[]} parts */
  weigh(parts) {
    this.selves.fill(0);
    for (const weights of parts) {
      for (let index = 0; index < weights.length; index += 2) this.selves[weights[index]] += weights[index + 1];
    }
    this.totals.set(this.selves);
    this.depth = 0;
    for (let node = this.totals.length - 1; node > 0; node--) {
      this.totals[this.parents[node]] += this.totals[node];
      if (this.totals[node]) this.depth = Math.max(this.depth, this.depths[node]);
    }
  }

  /** The children that weigh more than `least`, heaviest first. @param {number} node @param {number} least */
  children(node, least = 0) {
    const children = [];
    for (let child = this.firstChildren[node]; child; child = this.nextSiblings[child]) {
      if (this.totals[child] > least) children.push(child);
    }
    return children.sort((left, right) => this.totals[right] - this.totals[left]);
  }

  /** The total weight of the stacks that contain a matching name. @param {boolean[]} matches Indexed like `names`. */
  weightOf(matches) {
    const inside = new Uint8Array(this.totals.length);
    let weight = 0;
    for (let node = 1; node < inside.length; node++) {
      inside[node] = inside[this.parents[node]] || Number(matches[this.nameIndexes[node]]);
      if (inside[node]) weight += this.selves[node];
    }
    return weight;
  }
}
