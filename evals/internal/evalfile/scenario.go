package evalfile

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bridle/bridle/spec"
)

const defaultSimulatedTurns, maxSimulatedTurns = 8, 50

func (f *File) readScenario(o *object) *Scenario {
	s := &Scenario{
		Name: readName(o.Require("name")), User: f.resolveUser(o.Get("user")), Persona: readName(o.Get("persona")),
		ScriptOnly: o.Get("script_only").Bool(), Stubs: readStubs(o.Get("stubs"), f.Stubs), Offline: f.Offline,
		Threshold: readThreshold(o.Get("threshold")), SignedOut: readNames(o.Get("signed_out")), Inputs: map[string]string{},
	}
	o.Get("rows") // see readScenarioOrRows
	if now, isText := o.Get("now").Raw("a date or a time"); isText {
		if _, ok := spec.ParseTime(now, time.UTC); !ok {
			o.Get("now").Fail("`now` must be a date or a time", "write it as 2030-01-31T09:00:00, in the agent's `timezone` unless it has an offset")
		}
		s.Now = now
	}
	for _, e := range o.Get("inputs").Entries() {
		s.Inputs[e.Name], _ = e.Value.Raw("text")
	}
	for _, e := range o.Get("faults").Entries() {
		for _, item := range readNonEmptyList(e.Value) {
			s.readFault(Name{e.Name, e.Key.Position()}, item)
		}
	}
	if v := o.Get("simulate"); v.IsPresent() {
		s.Simulation = f.readSimulation(v.Object())
		o.Require("expect")
	} else {
		o.Require("turns")
	}
	for i, item := range readNonEmptyList(o.Get("turns")) {
		turnObject := item.Object()
		turn := f.readTurn(turnObject, i == 0)
		s.readReplaces(turnObject.Get("replaces"), turn)
		s.Turns = append(s.Turns, turn)
	}
	if v := o.Get("expect"); v.IsPresent() {
		s.Expect = new(readExpect(v.Object()))
	}
	s.ScriptOnly = s.ScriptOnly || s.dependsOnScriptOrFallback()
	return s
}

// readReplaces reads the number of one of s.Turns, which precede turn.
func (s *Scenario) readReplaces(v value, turn *Turn) {
	switch number := v.PositiveInt(0); {
	case number == 0:
	case turn.Input == nil:
		v.Fail("`replaces` goes with `say`", "")
	case number > len(s.Turns) || s.Turns[number-1].Input == nil:
		v.Fail("`replaces` must be the number of an earlier turn that sends a message", "the first turn is 1")
	default:
		turn.Replaces = s.Turns[number-1]
		turn.Replaces.IsReplaced = true
	}
}

// dependsOnScriptOrFallback reports whether s cannot pass once an override has replaced the scripts and the agent's models.
func (s *Scenario) dependsOnScriptOrFallback() bool {
	return s.HasScriptedAction() || slices.ContainsFunc(s.ListExpectations(), func(e *Expect) bool { return e.AnsweredBy.Text != "" }) ||
		slices.ContainsFunc(s.ModelFaults, func(fault Fault) bool { return fault.Target.Text != PrimaryModel || fault.Times == Always })
}

// HasScriptedAction reports whether a script has `steer`, `cancel` or `error`.
func (s *Scenario) HasScriptedAction() bool {
	return slices.ContainsFunc(s.Turns, func(turn *Turn) bool {
		return slices.ContainsFunc(turn.Script, func(step Step) bool {
			return step.SteeringBefore != nil || step.SteeringDuring != nil || step.Error != "" || step.Cancel
		})
	})
}

// ListExpectations returns the `expect` of each turn, then that of the conversation.
func (s *Scenario) ListExpectations() (all []*Expect) {
	for _, turn := range s.Turns {
		all = append(all, &turn.Expect)
	}
	if s.Expect != nil {
		all = append(all, s.Expect)
	}
	return all
}

func readThreshold(v value) float64 {
	text, ok := v.Raw("a fraction")
	if !ok {
		return 0
	}
	threshold, _ := strconv.ParseFloat(text, 64)
	if !(threshold > 0) || threshold > 1 {
		v.Fail("`threshold` must be a fraction above 0 and at most 1, such as 0.8", "")
	}
	return threshold
}

func (f *File) readSimulation(o *object) *Simulation {
	s := &Simulation{
		Goal: readText(o.Require("goal")), Manner: readText(o.Get("manner")), MaxTurns: o.Get("max_turns").PositiveInt(defaultSimulatedTurns),
		Directives: Turn{Line: o.Position().Line},
	}
	if s.MaxTurns > maxSimulatedTurns {
		o.Get("max_turns").Fail("`max_turns` must be at most "+strconv.Itoa(maxSimulatedTurns), "")
	}
	f.readDecisions(o, &s.Directives)
	return s
}

// readFault adds the fault v to s. Its kind shows whether target is a model or a tool.
func (s *Scenario) readFault(target Name, v value) {
	fault := Fault{Target: target, Times: 1}
	if v.IsObject() {
		o := v.Object()
		v, fault.After, fault.Times = o.Require("kind"), readNonNegativeInt(o.Get("after"), 0), Always
		if times, _ := o.Get("times").Raw("a count or `always`"); times != "always" {
			fault.Times = o.Get("times").PositiveInt(1)
		}
	}
	modelKinds := []string{FaultRateLimit, FaultServerError, FaultCutStream, FaultOverflow}
	prefix, _, hasSlash := strings.Cut(target.Text, "/")
	if target.Text == PrimaryModel || hasSlash && !strings.ContainsAny(prefix, ".*") {
		fault.Kind = v.OneOf(modelKinds...)
		s.ModelFaults = append(s.ModelFaults, fault)
		return
	}
	fault.Kind = v.OneOf(FaultError, FaultTimeout, FaultRefuse, FaultLoseReply, FaultCrashBefore, FaultCrashAfter, FaultExpireLogin)
	s.Faults = append(s.Faults, fault)
}
