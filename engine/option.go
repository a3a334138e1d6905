package engine

import "cmp"

// An Option changes one call of [Engine.Schedule] or [Engine.Rank].
type Option struct {
	explaining, dryRun, pastCordons, offeredSpec bool
	ranking                                      *Ranking
	overlay                                      *Overlay
	promises                                     *Promises
	growing                                      bool
}

func (o Option) with(other Option) Option {
	return Option{
		explaining: o.explaining || other.explaining, dryRun: o.dryRun || other.dryRun,
		pastCordons: o.pastCordons || other.pastCordons, offeredSpec: o.offeredSpec || other.offeredSpec,
		ranking: cmp.Or(other.ranking, o.ranking), overlay: cmp.Or(other.overlay, o.overlay),
		promises: cmp.Or(other.promises, o.promises), growing: o.growing || other.growing,
	}
}

// Explain adds an [Explanation] to the decision, and changes nothing else.
func Explain() Option { return Option{explaining: true} }

// DryRun decides without reserving, as if the request's id were new.
func DryRun() Option { return Option{dryRun: true} }

// RankInto fills a [Ranking], and changes nothing else.
func RankInto(r *Ranking) Option { return Option{ranking: r} }

// PastCordons is a [DryRun] that treats cordoned candidates as open.
func PastCordons() Option { return Option{dryRun: true, pastCordons: true} }

// OfferedSpec is for a request whose spec a program has filled with all that a plugin
// might want. A key that no plugin reads is then no cause for a warning or an error.
func OfferedSpec() Option { return Option{offeredSpec: true} }

// Growing adds the members to the reservation that the request's id already has, to replace some that it lost.
// The request must have that reservation's demand and queue. Its count, spec, only and exclude are for the new members alone.
// With roles, it lists those that are to grow.
func Growing() Option { return Option{growing: true} }
