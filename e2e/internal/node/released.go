//go:build released

package main

import (
	"context"
	"errors"
)

func (n *node) startPolicies(context.Context) error {
	return errors.New("the released library has no lanes, repeating tasks, quotas or leaders")
}
