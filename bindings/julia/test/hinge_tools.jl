each_home("inspection of a worked example") do move
    model = move([3.0 2.0; 0.5 3.0]), move([1.0; 0.0; 2.0;;]), move([1; 2; 2;;])
    @test Array(@inferred Tree.leaves(model...)) == [2 4]
    @test map(Array, @inferred Tree.margins(model...)) == (margins=[-1.5 1], channels=[2 1])
    @test Tree.margins(model...; needs=:channels).margins === nothing
    @test Array(@inferred Tree.paths(model...)) == [1; 2;;; 1; 2]
    @test Array(@inferred Tree.leaf_counts(model...)) == [0; 1; 0; 1;;]
end

for Kind in (Tree, Fern)
    each_home("inspection of $Kind explains its output") do move
        inputs, grad = random_problem(Kind; spatial=(2,))
        model, weights = map(move, inputs[1:3]), inputs[4]
        leaves, margins = Array(Kind.leaves(model...)), Array(Kind.margins(model...).margins)
        y = [abs(margins[at]) * weights[leaves[at], at[2]] for at in CartesianIndices(leaves)]
        @test matches(y, oracle(Kind, inputs, grad).y)
        for (new, given!) in ((Kind.leaves, Kind.leaves!), (Kind.paths, Kind.paths!),
                              (Kind.leaf_counts, Kind.leaf_counts!))
            expected = Array(new(model...))
            result = move(zero(expected))
            @test given!(result, model...) === result && Array(result) == expected
            @test allocated_by(given!, result, model...) == 0
        end
        given = (; margins=move(zero(margins)))
        @test Kind.margins!(given, model...) === given && Array(given.margins) == margins
    end
end

each_home("a deferred walk that reaches a bad ordinal has leaf 0") do move
    leaves = Tree.leaves(move([3.0 0.0; 0.5 3.0]), move([1.0; 0.0; 2.0;;]), move([1; 2; 0;;]); deferred=true)
    @test_refused Sorus.synchronize() :index "tree.leaves: ordinals[3, 1]"
    @test Array(leaves) == [0 3]
end

each_home("consistency") do move
    thresholds, ordinals = move([0.0 0.0; 5.0 -1.0; 1.0 1.0]), move(ones(Int, 3, 2))
    fixed = [0.0 0.0; -1.0 -1.0; 1.0 1.0]
    @test Array(@inferred Tree.check_thresholds(thresholds, ordinals)) == [false, true]
    @test Array(Fern.check_thresholds(thresholds, ordinals)) == [true, true]
    results = @inferred Tree.fix_thresholds(thresholds, ordinals)
    @test map(Array, results) == (thresholds=fixed, changed=[1, 0])
    @test Array(@inferred Tree.fix_thresholds!(thresholds, ordinals)) == [true, false]
    @test Array(thresholds) == fixed
end

each_home("medians") do move
    x, thresholds, ordinals = move([zeros(8)'; (0:7)']), move(zeros(3, 1)), move(fill(2, 3, 1))
    @test Array(@inferred Fern.init_medians(x, thresholds, ordinals)) == fill(3.5, 3, 1)
    @test_refused Tree.init_medians!(thresholds, move([2; 2; 3;;]), x) :index "ordinals[3, 1]" "1 to 2"
    @test all(iszero, Array(thresholds))
    @test Tree.init_medians!(thresholds, ordinals, x) === thresholds
    @test Array(thresholds) == [3.5; 1.5; 5.5;;]
end

each_home("greedy growth") do move
    x, labels = move([zeros(6)'; (0:5)']), move([1, 1, 1, 2, 3, 3])
    thresholds, ordinals = move(zeros(3, 1)), move(zeros(Int32, 3, 1))
    expected = (thresholds=[2.5; 2.5; 3.5;;], ordinals=fill(2, 3, 1))
    @test map(Array, @inferred Tree.init_greedy(x, thresholds, ordinals, labels)) == expected
    @test_refused Tree.init_greedy!(thresholds, ordinals, x, move(ones(Int, 6))) :value "two classes"
    Tree.init_greedy!(thresholds, ordinals, x, labels; seed=3)
    @test map(Array, (; thresholds, ordinals)) == expected

    inputs = map(move, (randn(9, 50), zeros(4, 5), zeros(Int, 4, 5), rand(1:3, 50)))
    grown(seed) = map(Array, Fern.init_greedy(inputs...; seed))
    @test grown(1) == grown(1) != grown(2)
end
