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

type registers [3]struct {
	value int64
	// How many operations have depended on the value since it was written.
	readers int
}

type version struct {
	group, key int
	value      int64
}

// No value is written twice, so none may be overwritten before all its readers have had their turn.
// Refusing that at once spares the search from trying every order of what comes after.
var readers = map[version]int{}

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

// reads returns the versions that must be there when an operation takes its turn.
func (op operation) reads() (found []version) {
	for _, values := range []map[int]int64{op.Saw, op.Expect} {
		for key, value := range values {
			if op.Outcome == "done" {
				found = append(found, version{op.Group, key, value})
			}
		}
	}
	return found
}

func (r registers) hold(values map[int]int64) bool {
	for key, value := range values {
		if r[key].value != value {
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
	for _, read := range op.reads() {
		r[read.key].readers++
	}
	for key, value := range op.Write {
		if r[key].readers < readers[version{op.Group, key, r[key].value}] {
			return false, r
		}
		r[key].value, r[key].readers = value, 0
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
		for _, read := range op.reads() {
			readers[read]++
		}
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
