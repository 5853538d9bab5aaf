#include <ctime>

namespace shapes
{
template <typename T> struct Grid {
    volatile T cell;

    __attribute__((always_inline)) void step()
    {
        for (int i = 0; i < 200000; i++)
            cell = cell + 1;
    }

    __attribute__((noinline)) void fill(long ticks)
    {
        while (std::clock() < ticks)
            step();
    }
};
} // namespace shapes

int main(int argc, char **)
{
    shapes::Grid<long>().fill(argc * CLOCKS_PER_SEC / 5);
}
