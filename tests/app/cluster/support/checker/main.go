// Reads a history as JSON from standard input, and prints Porcupine's verdict: Ok, Illegal or
// Unknown (it ran out of time).
//
// The model is groups of registers that start at 0. Every operation is one atomic step on one
// group: it sees some registers, and then, if others hold what it expects, writes some. Reads,
// writes, compare-and-sets and transactions are all cases of that.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"time"

	"github.com/anishathalye/porcupine"
)

type registers [3]int64

type operation struct {
	Client  int
	Group   int
	Call    int64
	Return  int64
	Saw     map[int]int64
	Expect  map[int]int64
	Write   map[int]int64
	Outcome string // "done", "refused" (an expectation did not hold) or "unknown"
}

func (r registers) hold(values map[int]int64) bool {
	for key, value := range values {
		if r[key] != value {
			return false
		}
	}
	return true
}

func step(state, input, _ any) (bool, any) {
	r, op := state.(registers), input.(operation)
	if !r.hold(op.Expect) {
		return op.Outcome != "done", r
	}
	if op.Outcome == "refused" || !r.hold(op.Saw) {
		return false, r
	}
	for key, value := range op.Write {
		r[key] = value
	}
	return true, r
}

func byGroup(history []porcupine.Operation) (parts [][]porcupine.Operation) {
	groups := map[int][]porcupine.Operation{}
	for _, each := range history {
		group := each.Input.(operation).Group
		groups[group] = append(groups[group], each)
	}
	for _, part := range groups {
		parts = append(parts, part)
	}
	return parts
}

func main() {
	limit := flag.Duration("limit", time.Minute, "how long to search")
	drawing := flag.String("drawing", "", "an HTML file in which to draw a history that fails")
	flag.Parse()

	var operations []operation
	if err := json.NewDecoder(os.Stdin).Decode(&operations); err != nil {
		log.Fatal(err)
	}
	var history []porcupine.Operation
	for _, op := range operations {
		if op.Outcome == "unknown" {
			// It may take effect at any later time. After all the others is as good as never.
			op.Return = math.MaxInt64
		}
		history = append(history, porcupine.Operation{
			ClientId: op.Client, Input: op, Call: op.Call, Return: op.Return,
		})
	}

	model := porcupine.Model{
		Partition:         byGroup,
		Init:              func() any { return registers{} },
		Step:              step,
		DescribeOperation: func(input, _ any) string { return fmt.Sprintf("%+v", input) },
	}
	verdict := porcupine.CheckOperationsTimeout(model, history, *limit)
	if verdict == porcupine.Illegal && *drawing != "" {
		_, attempts := porcupine.CheckOperationsVerbose(model, history, *limit)
		if err := porcupine.VisualizePath(model, attempts, *drawing); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(verdict)
}
